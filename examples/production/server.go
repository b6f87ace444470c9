package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"go.uber.org/fx"
)

// drainTime lets a request that has just begun use up the database's busy timeout.
const drainTime = 6 * time.Second

// host runs HTTP servers for as long as the application does.
type host struct {
	fx.In
	Lifecycle fx.Lifecycle
	Shutdown  fx.Shutdowner
	Log       *slog.Logger
}

func (h host) serve(name, address string, handler http.Handler) {
	log := h.Log.With("server", name)
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       10 * time.Second,
		WriteTimeout:      20 * time.Second,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    16 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	var serving sync.WaitGroup
	start := func(ctx context.Context) error {
		if address == "" { // which would mean every interface
			return fmt.Errorf("app.%s-address is empty", name)
		}
		socket, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return fmt.Errorf("app.%s-address: %w", name, err)
		}
		log.Info("serving", "address", socket.Addr().String())
		serving.Go(func() {
			if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
				log.Error("cannot serve", "error", errors.Join(err, h.Shutdown.Shutdown(fx.ExitCode(1))))
			}
		})
		return nil
	}
	stop := func(ctx context.Context) error {
		defer serving.Wait()
		ctx, cancel := context.WithTimeout(ctx, drainTime)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			return server.Close()
		}
		return nil
	}
	h.Lifecycle.Append(fx.Hook{OnStart: start, OnStop: stop})
}
