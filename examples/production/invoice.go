package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"

	"github.com/springhare/springhare/framework/inbox"
	"github.com/springhare/springhare/listener"
)

// These keep a total far from overflowing.
const (
	maxItems    = 1000
	maxQuantity = 10_000
	maxCents    = 100_000_000
)

// validID keeps an id fit for a URL.
var validID = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,63}$`)

// Order is what a customer has bought. The customer chooses its id, so that sending it twice is harmless.
type Order struct {
	ID    string `json:"id"`
	Items []Item `json:"items"`
}

// Item is a line of an order.
type Item struct {
	Name     string `json:"name"`
	Quantity int64  `json:"quantity"`
	Cents    int64  `json:"cents"`
}

// Invoice is what an order costs.
type Invoice struct {
	Order      string `json:"order"`
	TotalCents int64  `json:"totalCents"`
}

func (o Order) validate() error {
	if !validID.MatchString(o.ID) {
		return errors.New("the id must be 1 to 64 lower-case letters, digits and inner hyphens")
	}
	if len(o.Items) == 0 || len(o.Items) > maxItems {
		return fmt.Errorf("an order has 1 to %d items", maxItems)
	}
	for i, item := range o.Items {
		if item.Quantity < 1 || item.Quantity > maxQuantity || item.Cents < 0 || item.Cents > maxCents {
			return fmt.Errorf("item %d needs a quantity of 1 to %d and cents of 0 to %d", i+1, maxQuantity, maxCents)
		}
	}
	return nil
}

func (o Order) invoice() Invoice {
	invoice := Invoice{Order: o.ID}
	for _, item := range o.Items {
		invoice.TotalCents += item.Quantity * item.Cents
	}
	return invoice
}

// newInvoicer returns the listener. The inbox drops a message that comes twice, and
// the invoice's message is stored with the invoice, so neither exists without the other.
func newInvoicer(b *box) listener.Listener {
	return inbox.Handle(b, "orders", func(ctx context.Context, tx *sql.Tx, m *listener.Message[Order]) error {
		if err := m.Body.validate(); err != nil { // other services may send orders too
			return listener.Reject(err)
		}
		invoice := m.Body.invoice()
		added, err := invoices.add(ctx, tx, invoice)
		if errors.Is(err, errConflict) {
			return listener.Reject(err)
		}
		if !added {
			return err
		}
		return b.Send(ctx, tx, "shop", "invoice.issued", invoice)
	})
}
