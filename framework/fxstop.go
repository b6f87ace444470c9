package framework

import (
	"context"

	"go.uber.org/fx"
)

// stopNotice makes applications unready as soon as fx begins to stop. fx tells
// only its hooks, last first, and an HTTP server's may drain for long before the
// listeners' turn comes. So each stop hook is given one that runs just before it.
type stopNotice struct{ apps []*App }

func (n *stopNotice) watch(lc fx.Lifecycle) fx.Lifecycle { return noticingLifecycle{lc, n} }

func (n *stopNotice) give(context.Context) error {
	for _, app := range n.apps {
		app.beginStop()
	}
	return nil
}

type noticingLifecycle struct {
	fx.Lifecycle
	notice *stopNotice
}

func (l noticingLifecycle) Append(hook fx.Hook) {
	if l.Lifecycle.Append(hook); hook.OnStop != nil {
		l.Lifecycle.Append(fx.Hook{OnStop: l.notice.give})
	}
}
