package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"

	"github.com/springhare/springhare/cmd/springhare/internal/parked"
	"github.com/springhare/springhare/internal/wire"
)

// Rows are printed once the messages are back in their queue, so that a pager
// or a closed pipe holds none of them. These bound what is kept until then.
const (
	defaultRows = 20
	maxRows     = 10_000
	maxBody     = 4096
)

// listing is the result of parked list.
type listing struct {
	Queue    string `json:"queue"`
	From     string `json:"from"`
	Parked   int    `json:"parked"`
	Messages []row  `json:"messages"`
}

type row struct {
	parked.Record
	ID            string    `json:"id"`
	FailedIn      string    `json:"failed_in,omitzero"`
	MessageID     string    `json:"message_id,omitzero"`
	CorrelationID string    `json:"correlation_id,omitzero"`
	ContentType   string    `json:"content_type,omitzero"`
	Timestamp     time.Time `json:"-"`
	Headers       any       `json:"headers,omitzero"`
	Size          int       `json:"size"`
	// The start of the body is in Body if it is UTF-8, and else in Binary.
	Body      string `json:"body,omitzero"`
	Binary    []byte `json:"body_base64,omitzero"`
	Truncated bool   `json:"body_truncated,omitzero"`
}

func newListCommand(g *globals) *cobra.Command {
	var w parked.Walk
	cmd := &cobra.Command{
		Use:   "list [QUEUE]",
		Short: "Show parked messages with reason, age and attempts",
		Long: `Show the messages parked from QUEUE, oldest first, with reason, age and attempts.

Looking removes nothing and keeps the order. With --json each message also has
its headers, among them any stack trace, and the first 4 KiB of its body.`,
		Example: `  springhare parked list orders
  springhare parked list orders --reason timeout --limit 100
  springhare parked list --from orders.dead
  springhare parked list orders --json | jq -r '.messages[0].headers["x-exception-stacktrace"]'`,
		Args: func(*cobra.Command, []string) error {
			if w.Limit < 1 || w.Limit > maxRows {
				return fmt.Errorf("--limit must be from 1 to %d", maxRows)
			}
			return nil
		},
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			s, err := g.service()
			if err != nil {
				return err
			}
			result := listing{Queue: w.Queue, From: w.Source(), Messages: []row{}}
			w.Visit = func(d *amqp.Delivery, record parked.Record) {
				r := rowOf(d, record, s.MaxInboundMessageBodySize)
				if g.json {
					r.Headers = jsonValue(d.Headers)
				}
				result.Messages = append(result.Messages, r)
			}
			counts, err := s.walk(cmd, "Looking", w)
			if err != nil && counts.Selected == 0 {
				return err
			}
			if result.Parked = counts.Parked; g.json {
				return cmp.Or(err, writeJSON(cmd.OutOrStdout(), result))
			}
			return cmp.Or(err, result.write(cmd.OutOrStdout(), w))
		}),
	}
	selectWith(cmd, &w)
	cmd.Flags().IntVarP(&w.Limit, "limit", "n", defaultRows, "show at most this `many`")
	return cmd
}

func rowOf(d *amqp.Delivery, record parked.Record, inflateLimit int64) row {
	body := d.Body
	if plain, _, err := wire.Inflate(body, d.ContentEncoding, inflateLimit); err == nil {
		body = plain // a body that does not inflate may be why the message is here
	}
	r := row{
		Record: record, ID: parked.ID(d), FailedIn: parked.FailedIn(d), MessageID: d.MessageId, CorrelationID: d.CorrelationId, ContentType: d.ContentType,
		Timestamp: d.Timestamp, Size: len(body), Truncated: len(body) > maxBody,
	}
	switch {
	case wire.IsStandIn(body): // it is past the inbound limit, and has not been read
		r.Size, r.Truncated, r.Binary = wire.BodySize(body), true, []byte{}
	case utf8.Valid(body):
		r.Body = wire.Clip(string(body[:min(len(body), maxBody+1)]), maxBody)
	default:
		r.Binary = slices.Clone(body[:min(len(body), maxBody)])
	}
	return r
}

// jsonValue turns what JSON has no way to write into text.
func jsonValue(value any) any {
	switch v := value.(type) {
	case amqp.Table:
		table := make(map[string]any, len(v))
		for name, item := range v {
			table[name] = jsonValue(item)
		}
		return table
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = jsonValue(item)
		}
		return list
	case time.Time:
		return v.UTC().Format(time.RFC3339)
	case float32:
		return jsonValue(float64(v))
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	}
	return value
}

func (l listing) write(to io.Writer, w parked.Walk) error {
	table := newTable(to)
	if len(l.Messages) > 0 {
		fmt.Fprintln(table, "AGE\tATTEMPTS\tBY\tKEY\tREASON\tBODY\tID")
		for _, r := range l.Messages {
			attempts, body := "-", cell(r.Body, 32)
			if r.Attempts > 0 {
				attempts = strconv.Itoa(r.Attempts)
			}
			if r.Binary != nil {
				body = "(" + counted(r.Size, "byte") + ")"
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n",
				r.age(), attempts, cmp.Or(r.By, "-"), cell(r.Key, 24), cell(cmp.Or(r.Reason, "-"), 60), body, printable(r.ID))
		}
		fmt.Fprintln(table)
	}
	fmt.Fprintf(table, "Showing %d of %s parked %s.", len(l.Messages), counted(l.Parked, "message"), parkedWhere(w))
	if len(l.Messages) == w.Limit && l.Parked > w.Limit {
		fmt.Fprint(table, " Raise --limit for more.")
	}
	fmt.Fprintln(table)
	return table.Flush()
}

// age is the time since parking. Spring does not record that, but it is less than the time since sending.
func (r row) age() string {
	switch {
	case !r.At.IsZero():
		return roughly(time.Since(r.At))
	case !r.Timestamp.IsZero():
		return "<" + roughly(time.Since(r.Timestamp))
	}
	return "-"
}

func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd", d/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%ds", max(d, 0)/time.Second)
}
