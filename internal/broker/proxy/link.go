package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// What one direction of a link holds before it stops reading.
const (
	windowBytes  = 4 << 20
	windowChunks = 4096
)

// link is a client's connection and its twin to the target.
type link struct {
	proxy  *Proxy
	ctx    context.Context
	cancel context.CancelFunc
	client *net.TCPConn

	// Guarded by the proxy's mutex.
	server  *net.TCPConn // nil until dialled
	damaged bool
}

// chunk is the result of one read, and when to pass it on.
type chunk struct {
	data []byte
	err  error
	due  time.Time
}

func (l *link) run() {
	clientGone := func() { l.proxy.open.Add(-1) }
	if l.dial() {
		var directions sync.WaitGroup
		directions.Go(func() { l.forward(l.server, l.client, func() {}) })
		l.forward(l.client, l.server, clientGone)
		directions.Wait()
		_ = l.server.Close()
	} else {
		if l.drops() {
			_, _ = io.Copy(io.Discard, l.client)
		}
		clientGone()
	}
	_ = l.client.Close()
	l.cancel()
	l.proxy.mu.Lock()
	defer l.proxy.mu.Unlock()
	delete(l.proxy.links, l)
}

func (l *link) dial() bool {
	if l.drops() {
		return false
	}
	server, err := new(net.Dialer).DialContext(l.ctx, "tcp", l.proxy.target)
	if err != nil {
		return false
	}
	l.proxy.mu.Lock()
	defer l.proxy.mu.Unlock()
	l.server = server.(*net.TCPConn)
	if l.ctx.Err() != nil {
		l.reset()
	}
	return true
}

// forward carries one direction, and calls ended once src has no more to say.
func (l *link) forward(src, dst *net.TCPConn, ended func()) {
	queue, window := make(chan chunk, windowChunks), semaphore.NewWeighted(windowBytes)
	var writer sync.WaitGroup
	writer.Go(func() {
		for c := range queue {
			l.deliver(c, dst)
			window.Release(int64(len(c.data)))
		}
	})
	buffer := make([]byte, 64<<10)
	for {
		n, err := src.Read(buffer)
		if window.Acquire(l.ctx, int64(n)) != nil {
			break
		}
		queue <- chunk{bytes.Clone(buffer[:n]), err, time.Now().Add(time.Duration(l.proxy.latency.Load()))}
		if err != nil {
			break
		}
	}
	ended()
	close(queue)
	writer.Wait()
}

func (l *link) deliver(c chunk, dst *net.TCPConn) {
	if wait := time.Until(c.due); wait > 0 {
		select {
		case <-time.After(wait):
		case <-l.ctx.Done():
		}
	}
	if l.drops() {
		return
	}
	err := c.err
	if err == nil {
		_, err = dst.Write(c.data)
	} else if errors.Is(err, io.EOF) {
		err = dst.CloseWrite()
	}
	if err != nil {
		l.proxy.mu.Lock()
		defer l.proxy.mu.Unlock()
		l.reset()
	}
}

// drops reports whether what is about to be passed on is lost instead.
func (l *link) drops() bool {
	l.proxy.mu.Lock()
	defer l.proxy.mu.Unlock()
	l.damaged = l.damaged || l.proxy.blackHole
	return l.damaged
}

// reset needs the proxy's mutex held.
func (l *link) reset() {
	l.cancel()
	for _, conn := range []*net.TCPConn{l.client, l.server} {
		if conn != nil {
			_ = conn.SetLinger(0)
			_ = conn.Close()
		}
	}
}
