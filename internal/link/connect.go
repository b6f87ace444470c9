package link

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/task"
)

const (
	// After parallelAfter the next address is dialled in parallel, so that a black
	// hole costs far less than connection-timeout. Past maxDials the oldest is dropped.
	parallelAfter = 2 * time.Second
	maxDials      = 16

	firstPause = 50 * time.Millisecond
	// For the first shortOutage the pauses stay near shortPause, then grow to longPause.
	shortOutage = 20 * time.Second
	shortPause  = 400 * time.Millisecond
	longPause   = 2 * time.Second
)

// target is one IP address of a configured host and port.
type target struct{ address, resolved string }

type dialResult struct {
	session *Session
	err     error
}

// connect dials the addresses in rounds until one answers. It returns nil only
// when the context ends.
func (l *Link) connect(ctx context.Context) *Session {
	var dials task.Group
	defer dials.Join()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	results := make(chan dialResult)
	var cancels task.Queue[context.CancelFunc]
	start := func(to target) {
		if cancels.Len() == maxDials {
			cancels.Pop()()
		}
		attempt, drop := context.WithCancel(ctx)
		cancels.Push(drop)
		dials.Go(func() {
			session, err := l.dial(attempt, to)
			select {
			case results <- dialResult{session, err}:
			case <-attempt.Done():
				if err == nil {
					session.close(attempt)
				}
			}
		})
	}
	// await takes results for d, or until a failure for which failed returns true.
	await := func(d time.Duration, failed func(error) (stop bool)) *Session {
		timer := time.NewTimer(d)
		defer timer.Stop()
		for {
			select {
			case result := <-results:
				if result.err == nil {
					return result.session
				}
				if failed(result.err) {
					return nil
				}
			case <-timer.C:
				return nil
			case <-ctx.Done():
				return nil
			}
		}
	}

	pauses := task.Backoff(firstPause, shortPause)
	for addresses := l.addresses(); ctx.Err() == nil; {
		for _, address := range addresses {
			var failure error // a host has failed only once all its IP addresses have
			for _, to := range l.resolve(ctx, address) {
				start(to)
				if session := await(parallelAfter, func(err error) bool { failure = moreTelling(failure, err); return true }); session != nil {
					return session
				}
			}
			if failure != nil {
				l.dialFailed(failure)
			}
		}
		l.roundFailed()
		if pauses.GetElapsedTime() > shortOutage {
			pauses.MaxInterval = longPause
		}
		if session := await(pauses.NextBackOff(), func(err error) bool { l.dialFailed(err); return false }); session != nil {
			return session
		}
	}
	return nil
}

// moreTelling returns the first failure, unless nothing answered there.
func moreTelling(first, second error) error {
	if op, ok := errors.AsType[*net.OpError](first); first == nil || (ok && op.Op == "dial") {
		return second
	}
	return first
}

// resolve returns a target for each IP address of a host. The standard dialler
// would stop at the first that takes a socket, whether or not a broker answers on it.
func (l *Link) resolve(ctx context.Context, address string) []target {
	ctx, cancel := context.WithTimeout(ctx, parallelAfter)
	defer cancel()
	lookup := l.LookupHost
	if lookup == nil {
		lookup = net.DefaultResolver.LookupHost
	}
	host, port, _ := net.SplitHostPort(address) // without a host the lookup fails
	ips, err := lookup(ctx, host)
	if err != nil {
		return []target{{address, address}} // its dial has more time, and reports the failure
	}
	targets := make([]target, len(ips))
	for i, ip := range ips {
		targets[i] = target{address, net.JoinHostPort(ip, port)}
	}
	return targets
}

// addresses returns the order of trying for the next connection.
func (l *Link) addresses() []string {
	all := slices.Clone(l.Config.Addresses)
	switch l.Config.AddressShuffleMode {
	case config.ShuffleRandom:
		rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	case config.ShuffleInOrder:
		first := l.Status().Connects % len(all)
		all = slices.Concat(all[first:], all[:first])
	case config.ShuffleNone:
	}
	return all
}
