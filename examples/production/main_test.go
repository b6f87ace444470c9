package main

import (
	"context"
	"database/sql"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"
	"go.uber.org/goleak"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/haretest"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const teaJSON = `{"id": "a1", "items": [{"name": "tea", "quantity": 2, "cents": 350}]}`

var (
	tea        = Order{ID: "a1", Items: []Item{{Name: "tea", Quantity: 2, Cents: 350}}}
	teaInvoice = Invoice{Order: "a1", TotalCents: 700}
)

func TestAnOrderIsSentOn(t *testing.T) {
	kit := haretest.New(t)
	s := run(t, kit.Option())

	for range 2 {
		status, _ := s.call("POST", "api", "/orders", teaJSON)
		assert.Equal(t, http.StatusAccepted, status)
	}
	status, _ := s.call("POST", "api", "/orders", strings.Replace(teaJSON, "350", "1", 1))
	assert.Equal(t, http.StatusConflict, status)

	require.NoError(t, s.box.Flush(t.Context()))
	sent := haretest.Sent[Order](kit, "shop", "order.placed")
	require.Len(t, sent, 1)
	assert.Equal(t, tea, sent[0].Body)
	assert.Equal(t, traceparent, sent[0].HeaderText("traceparent"))
}

func TestBadRequestsAreRefused(t *testing.T) {
	kit := haretest.New(t)
	s := run(t, kit.Option())
	for body, want := range map[string]int{
		"{":            http.StatusBadRequest,
		`{"id": "a1"}`: http.StatusBadRequest,
		strings.Replace(teaJSON, "a1", "../a", 1): http.StatusBadRequest,
		strings.Replace(teaJSON, "2", "-2", 1):    http.StatusBadRequest,
		teaJSON + strings.Repeat(" ", maxBody):    http.StatusRequestEntityTooLarge,
	} {
		status, _ := s.call("POST", "api", "/orders", body)
		assert.Equal(t, want, status, strings.TrimSpace(body))
	}
	require.NoError(t, s.box.Flush(t.Context()))
	assert.Empty(t, haretest.Sent[[]byte](kit, haretest.Any, haretest.Any))
	status, _ := s.call("GET", "api", "/invoices/a1", "")
	assert.Equal(t, http.StatusNotFound, status)
}

func TestARepeatedOrderKeepsItsInvoice(t *testing.T) {
	kit := haretest.New(t)
	s := run(t, kit.Option())
	for _, result := range kit.DeliverAll("orders", []any{tea, tea}) {
		assert.Equal(t, listener.Acked, result.Outcome)
	}
	dearer := kit.Deliver("orders", Order{ID: tea.ID, Items: []Item{{Quantity: 1, Cents: 999}}})
	assert.Equal(t, []listener.Outcome{listener.Parked}, dearer.Outcomes())
	require.ErrorIs(t, dearer.Err, errConflict)

	require.NoError(t, s.box.Flush(t.Context()))
	sent := haretest.Sent[Invoice](kit, "shop", "invoice.issued")
	require.Len(t, sent, 1)
	assert.Equal(t, teaInvoice, sent[0].Body)
	_, body := s.call("GET", "api", "/invoices/a1", "")
	assert.JSONEq(t, `{"order": "a1", "totalCents": 700}`, body)
}

func TestAnInvalidOrderIsParkedAtOnce(t *testing.T) {
	kit := haretest.New(t)
	run(t, kit.Option())
	assert.Equal(t, []listener.Outcome{listener.Parked}, kit.Deliver("orders", Order{ID: "a1"}).Outcomes())
}

func TestALostTableIsRetriedThenParkedAndCounted(t *testing.T) {
	kit := haretest.New(t)
	s := run(t, kit.Option())
	_, err := s.db.ExecContext(t.Context(), "DROP TABLE invoices")
	require.NoError(t, err)

	result := kit.Deliver("orders", tea)
	assert.Equal(t, []listener.Outcome{listener.Delayed, listener.Delayed, listener.Delayed, listener.Parked}, result.Outcomes())
	assert.Equal(t, 15*time.Minute, result.Attempts[2].Delay)
	assert.Empty(t, haretest.Sent[Invoice](kit, "shop", "invoice.issued"))
	_, page := s.call("GET", "ops", "/metrics", "")
	assert.Regexp(t, `springhare_listener_outcomes_total\{.*springhare_outcome="parked"\} 1\n`, page)
}

func TestOnARealBroker(t *testing.T) {
	s := run(t, haretest.Broker(t).Option())
	for _, probe := range []string{"/livez", "/readyz"} {
		status, _ := s.call("GET", "ops", probe, "")
		assert.Equal(t, http.StatusOK, status, probe)
	}
	status, _ := s.call("POST", "api", "/orders", teaJSON)
	require.Equal(t, http.StatusAccepted, status)

	found, err := template.Receive(t.Context(), s.template, "invoices", func(_ context.Context, m *template.Received[Invoice]) error {
		assert.Equal(t, teaInvoice, m.Body)
		assert.Equal(t, traceparent, m.HeaderText("traceparent"))
		return nil
	}, template.WaitUpTo(time.Minute))
	require.NoError(t, err)
	assert.True(t, found)
}

// running is the service under test, on free ports and with a database of its own.
type running struct {
	t         *testing.T
	db        *sql.DB
	box       *box
	template  *template.Template
	addresses sync.Map // by server
}

func run(t *testing.T, opts ...framework.Option) *running {
	s := &running{t: t}
	t.Setenv("APP_DATABASE", filepath.Join(t.TempDir(), "a #1?.db"))
	t.Setenv("APP_API_ADDRESS", "127.0.0.1:0")
	t.Setenv("APP_OPS_ADDRESS", "127.0.0.1:0")
	log := slog.New(slog.NewTextHandler(io.MultiWriter(t.Output(), s), nil))
	app := fxtest.New(t, service(), fx.Supply(log), framework.Options(opts...), fx.Populate(&s.template, &s.db, &s.box))
	t.Cleanup(app.RequireStart().RequireStop)
	return s
}

var serving = regexp.MustCompile(`msg=serving server=(\w+) address=(\S+)`)

// Write learns the ports from the log.
func (s *running) Write(line []byte) (int, error) {
	if match := serving.FindStringSubmatch(string(line)); match != nil {
		s.addresses.Store(match[1], match[2])
	}
	return len(line), nil
}

const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

func (s *running) call(method, server, path, body string) (status int, answer string) {
	address, ok := s.addresses.Load(server)
	require.True(s.t, ok)
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+address.(string)+path, strings.NewReader(body))
	require.NoError(s.t, err)
	request.Header.Set("traceparent", traceparent)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, string(data)
}
