package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"

	"go.opentelemetry.io/otel/propagation"
)

const maxBody = 256 << 10

// api is the service's public side.
type api struct {
	db  *sql.DB
	box *box
	log *slog.Logger
}

func serveAPI(h host, s settings, db *sql.DB, b *box) {
	a, mux := api{db, b, h.Log}, http.NewServeMux()
	mux.HandleFunc("POST /orders", a.placeOrder)
	mux.HandleFunc("GET /invoices/{order}", a.showInvoice)
	h.serve("api", s.APIAddress, http.MaxBytesHandler(mux, maxBody))
}

// placeOrder answers 202 once the order and its message are committed.
func (a api) placeOrder(w http.ResponseWriter, r *http.Request) {
	order, err := readOrder(r.Body)
	if err != nil {
		status := http.StatusBadRequest
		if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
			status = http.StatusRequestEntityTooLarge
		}
		http.Error(w, err.Error(), status)
		return
	}

	ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	err = a.box.InTx(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if added, err := orders.add(ctx, tx, order.invoice()); !added {
			return err
		}
		return a.box.Send(ctx, tx, "shop", "order.placed", order)
	})
	switch {
	case errors.Is(err, errConflict):
		http.Error(w, err.Error(), http.StatusConflict)
	case err != nil:
		a.log.Warn("an order was not accepted", "order", order.ID, "error", err)
		w.Header().Set("Retry-After", "5")
		http.Error(w, "the order may not have been stored; send it again", http.StatusServiceUnavailable)
	default:
		w.Header().Set("Location", "/invoices/"+order.ID)
		w.WriteHeader(http.StatusAccepted)
	}
}

func readOrder(body io.Reader) (order Order, err error) {
	data, err := io.ReadAll(body)
	if err != nil {
		return order, err
	}
	if err := json.Unmarshal(data, &order); err != nil {
		return order, err
	}
	return order, order.validate()
}

func (a api) showInvoice(w http.ResponseWriter, r *http.Request) {
	switch invoice, err := findInvoice(r.Context(), a.db, r.PathValue("order")); {
	case errors.Is(err, sql.ErrNoRows):
		http.NotFound(w, r)
	case err != nil:
		a.log.Error("an invoice cannot be read", "error", err)
		http.Error(w, "the invoice cannot be read", http.StatusInternalServerError)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(invoice) // only the client can fail this
	}
}
