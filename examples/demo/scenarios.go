package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	messages = 20
	// fastDuration is how long the fast listener takes over a message.
	fastDuration = 120 * time.Millisecond
)

// section is a numbered part of the output: round robin, fair dispatch or throttling.
type section struct {
	title, summary string
	scenarios      []*scenario
}

// scenario is one run of a section, with its own settings and listeners.
type scenario struct {
	profile string // of application.yml
	caption string
	steps   func(context.Context, *fixture) ([]row, error)

	// What run finds.
	settings string
	rows     []row
}

// row is the messages, counted from 0, that ended up in one place.
type row struct {
	name    string
	numbers []int
}

func allSections() []section {
	var fair []*scenario
	for _, slowness := range []int{2, 3} {
		fair = append(fair,
			fastAndSlow("fair-manual", slowness, false),
			fastAndSlow("fair-auto", slowness, false),
			fastAndSlow("fair-manual", slowness, true),
			fastAndSlow("fair-auto", slowness, true),
		)
	}
	return []section{
		{"Round robin", "without acks the broker deals in turn, whatever the speeds",
			[]*scenario{fastAndSlow("round-robin", 2, false), earlyAndLate("round-robin")}},
		{"Fair dispatch", "each ack earns the next message, so the faster gets more", fair},
		{"Throttling", "a listener that never acks holds its prefetch and no more",
			[]*scenario{throttle("throttle-5", "listener"), throttle("throttle-10", "first", "second")}},
	}
}

// fastAndSlow sends the messages to a fast and a slow listener.
func fastAndSlow(profile string, slowness int, twoProcesses bool) *scenario {
	caption := fmt.Sprintf("slow takes %dx as long", slowness)
	if twoProcesses {
		caption += ", 2 processes"
	}
	return &scenario{profile: profile, caption: caption, steps: func(ctx context.Context, f *fixture) ([]row, error) {
		startSlow := f.listen
		if twoProcesses {
			startSlow = f.listenInChild
		}
		if err := f.listen(ctx, worker{Name: "fast", Duration: fastDuration}); err != nil {
			return nil, err
		}
		if err := startSlow(ctx, worker{Name: "slow", Duration: time.Duration(slowness) * fastDuration}); err != nil {
			return nil, err
		}
		if err := f.send(ctx); err != nil {
			return nil, err
		}
		return f.awaitAll(ctx)
	}}
}

// earlyAndLate starts one listener on a full queue, and another just after it.
func earlyAndLate(profile string) *scenario {
	return &scenario{profile: profile, caption: "early starts alone on a full queue", steps: func(ctx context.Context, f *fixture) ([]row, error) {
		if err := f.send(ctx); err != nil {
			return nil, err
		}
		if err := f.listen(ctx, worker{Name: "early", Duration: fastDuration}); err != nil {
			return nil, err
		}
		if err := until(ctx, func() (bool, error) { return f.recorder.total() > 0, nil }); err != nil {
			return nil, err
		}
		if err := f.listen(ctx, worker{Name: "late", Duration: fastDuration}); err != nil {
			return nil, err
		}
		return f.awaitAll(ctx)
	}}
}

// throttle sends the messages to listeners that never ack, and then stops those.
func throttle(profile string, names ...string) *scenario {
	return &scenario{profile: profile, caption: "no handler acks", steps: func(ctx context.Context, f *fixture) ([]row, error) {
		for _, name := range names {
			if err := f.listen(ctx, worker{Name: name, NeverAcks: true}); err != nil {
				return nil, err
			}
		}
		if err := f.send(ctx); err != nil {
			return nil, err
		}
		if err := pause(ctx, 10*fastDuration); err != nil { // time for one too many to arrive
			return nil, err
		}
		waiting, err := f.awaitReady(ctx, f.recorder.total)
		if err != nil {
			return nil, err
		}
		held := f.recorder.rows()

		if err := f.app.Stop(ctx); err != nil {
			return nil, err
		}
		returned, err := f.awaitReady(ctx, func() int { return 0 })
		return slices.Concat(held, []row{{"ready", last(waiting)}, {"after stop", last(returned)}}), err
	}}
}

// last returns the numbers of the last n messages, which are those that a queue of that depth holds.
func last(n int) (numbers []int) {
	for i := messages - n; i < messages; i++ {
		numbers = append(numbers, i)
	}
	return numbers
}
