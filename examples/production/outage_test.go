package main

import (
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnOutageLeavesTheServiceReadyAndTakingOrders(t *testing.T) {
	broken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var hangingUp sync.WaitGroup
	defer hangingUp.Wait()
	defer broken.Close()
	hangingUp.Go(func() {
		for conn, err := broken.Accept(); err == nil; conn, err = broken.Accept() {
			_ = conn.Close()
		}
	})
	t.Setenv("SPRING_RABBITMQ_ADDRESSES", broken.Addr().String())
	s := run(t)

	live, _ := s.call("GET", "ops", "/livez", "")
	ready, _ := s.call("GET", "ops", "/readyz", "")
	order, _ := s.call("POST", "api", "/orders", teaJSON)
	assert.Equal(t, []int{http.StatusOK, http.StatusOK, http.StatusAccepted}, []int{live, ready, order})
}
