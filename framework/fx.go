package framework

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/fx"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/listener"
)

// Module loads the configuration and provides it as *config.Config, with the
// *template.Template and the *App. Listeners start after whatever their
// constructors need and stop before it, and the template closes after its users.
// With fx.Replace of the *config.Config, no file is read.
func Module(opts ...config.Option) fx.Option { return Broker("").Module(opts...) }

// Listeners adds listeners. Each constructor returns a [listener.Listener], and
// perhaps an error, and may ask for anything that fx provides.
func Listeners(constructors ...any) fx.Option { return Broker("").Listeners(constructors...) }

// Options adds options. Those of several calls apply in the order of the calls.
func Options(opts ...Option) fx.Option { return Broker("").Options(opts...) }

// ProvideOptions is [Options] for options that need something from fx. Each
// constructor returns an [Option], and perhaps an error.
func ProvideOptions(constructors ...any) fx.Option { return Broker("").ProvideOptions(constructors...) }

// Broker names a further broker of the same fx application. Its module provides
// the same types, tagged with that name: `name:"audit"` for Broker("audit").
type Broker string

// Module is [Module] for this broker. Give it a [config.Prefix].
func (b Broker) Module(opts ...config.Option) fx.Option {
	name := ""
	if b != "" {
		name = fmt.Sprintf("name:%q", b)
	}
	load := func() (*config.Config, error) { return config.Load(opts...) }
	module := fx.Module("springhare"+string(b),
		fx.Provide(
			fx.Annotate(load, fx.ResultTags(name)),
			fx.Annotate(provideApp, fx.ParamTags("", name, `optional:"true"`, `optional:"true"`, b.group("options")), fx.ResultTags(name)),
			fx.Annotate((*App).Template, fx.ParamTags(name), fx.ResultTags(name)),
		),
		// Asked for first, a refusal is not buried under the chain of what else needs the configuration.
		fx.Invoke(fx.Annotate(func(*config.Config) {}, fx.ParamTags(name))),
		fx.Invoke(fx.Annotate(runListeners, fx.ParamTags("", name, b.group("listeners")))),
	)
	if b != "" {
		return module
	}
	stop := new(stopNotice)
	return fx.Options(module, fx.Supply(stop), fx.Decorate(stop.watch))
}

// Listeners is [Listeners] for this broker.
func (b Broker) Listeners(constructors ...any) fx.Option {
	return provideAll[listener.Listener](b.group("listeners"), constructors)
}

// Options is [Options] for this broker.
func (b Broker) Options(opts ...Option) fx.Option {
	constructors := make([]any, len(opts))
	for i, opt := range opts {
		constructors[i] = func() Option { return opt }
	}
	return b.ProvideOptions(constructors...)
}

// ProvideOptions is [ProvideOptions] for this broker.
func (b Broker) ProvideOptions(constructors ...any) fx.Option {
	return provideAll[Option](b.group("options"), constructors)
}

func (b Broker) group(of string) string { return fmt.Sprintf(`group:"springhare.%s.%s"`, b, of) }

// ranked is a member of a value group with its place in the program, since fx shuffles groups.
type ranked[T any] struct {
	rank  int64
	value T
}

var lastRank atomic.Int64

// provideAll adds what each constructor returns to a group. A constructor that
// returns something else than T fails the application, as a missing T.
func provideAll[T any](group string, constructors []any) fx.Option {
	provides := make([]fx.Option, len(constructors))
	for i, constructor := range constructors {
		rank := lastRank.Add(1)
		name := fmt.Sprintf(`name:"springhare.constructor.%d"`, rank)
		join := func(value T) ranked[T] { return ranked[T]{rank, value} }
		provides[i] = fx.Provide(
			fx.Annotate(constructor, fx.ResultTags(name)),
			fx.Annotate(join, fx.ParamTags(name), fx.ResultTags(group)),
		)
	}
	return fx.Options(provides...)
}

func inOrder[T any](group []ranked[T]) []T {
	slices.SortFunc(group, func(a, b ranked[T]) int { return cmp.Compare(a.rank, b.rank) })
	values := make([]T, len(group))
	for i, member := range group {
		values[i] = member.value
	}
	return values
}

// provideApp appends its hook before any user of the template can, and fx stops hooks in reverse.
func provideApp(lc fx.Lifecycle, cfg *config.Config, log *slog.Logger, stop *stopNotice, opts []ranked[Option]) (*App, error) {
	app, err := New(cfg, append([]Option{Logger(log)}, inOrder(opts)...)...)
	if err != nil {
		return nil, err
	}
	if stop != nil {
		stop.apps = append(stop.apps, app)
	}
	lc.Append(fx.Hook{OnStart: inTime(app.connect), OnStop: app.disconnect})
	return app, nil
}

// runListeners appends its hook after those of everything that the listeners need.
func runListeners(lc fx.Lifecycle, app *App, listeners []ranked[listener.Listener]) error {
	lc.Append(fx.Hook{OnStart: inTime(app.listen), OnStop: app.stopListening})
	return app.Listen(inOrder(listeners)...)
}

// inTime ends a start hook before fx's deadline, at which fx would report the
// deadline in place of the cause.
func inTime(start func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, cancel := task.Reserve(ctx, time.Second/2)
		defer cancel()
		return start(ctx)
	}
}
