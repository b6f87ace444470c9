// Production is an invoicing service, put together as one would be for real use.
//
// It takes orders over HTTP, and stores each with its message in one transaction,
// so it goes on taking them while the broker is away. A listener stores an invoice
// for each and announces it, exactly once, retrying after delays while that fails.
// A second port serves health and Prometheus metrics.
//
//	go run -C examples ./production
//	curl -i localhost:8080/orders -d '{"id": "a1", "items": [{"name": "tea", "quantity": 2, "cents": 350}]}'
//	curl localhost:8080/invoices/a1
//	curl localhost:8081/readyz localhost:8081/metrics
package main

import (
	"embed"
	"log/slog"
	"os"
	"time"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
)

//go:embed application.yml
var packaged embed.FS

func main() {
	fx.New(service(), fx.Supply(slog.New(slog.NewJSONHandler(os.Stderr, nil)))).Run()
}

// service is the whole application but for its logger. It stops from the bottom
// up: orders, then the listener, then health and metrics, then the relay and the
// connections, and last the database.
func service() fx.Option {
	return fx.Options(
		fx.WithLogger(fxLogger),
		fx.StopTimeout(25*time.Second), // drainTime, then shutdown-timeout and the settling after it
		fx.Provide(newSettings, newDatabase, newMetrics),
		framework.ProvideOptions((*metrics).option, (*box).Option),

		fx.Module("ops", fx.Invoke(serveOps)), // a module, since those are invoked first
		framework.Module(config.FS(packaged)),
		framework.Listeners(newInvoicer),
		fx.Invoke(serveAPI),
	)
}

func fxLogger(log *slog.Logger) fxevent.Logger {
	events := &fxevent.SlogLogger{Logger: log}
	events.UseLogLevel(slog.LevelDebug) // failures are still errors
	return events
}

// settings are the keys under app.
type settings struct {
	APIAddress string
	OpsAddress string
	Database   string
}

func newSettings(cfg *config.Config) (settings, error) {
	var s settings
	err := cfg.Bind("app", &s)
	return s, err
}
