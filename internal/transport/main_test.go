package transport_test

import (
	"testing"

	"github.com/springhare/springhare/internal/broker/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }
