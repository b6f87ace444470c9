package manual

// The manual's code uses these and nothing else in this module does, so go mod tidy would drop them.
import (
	_ "github.com/prometheus/client_golang/prometheus/promhttp"
	_ "go.opentelemetry.io/otel/exporters/prometheus"
	_ "go.uber.org/fx/fxtest" //nolint:depguard // the manual shows fx
)
