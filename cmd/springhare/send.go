package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

// sendReport is the result of send.
type sendReport struct {
	Exchange    string `json:"exchange"`
	Key         string `json:"routing_key"`
	MessageID   string `json:"message_id"`
	ContentType string `json:"content_type"`
	Size        int    `json:"size"`
}

// draft is a message as the flags of send describe it.
type draft struct {
	message.Message
	body                 string
	headers, jsonHeaders []string
	transient            bool
}

func newSendCommand(g *globals) *cobra.Command {
	var d draft
	cmd := &cobra.Command{
		Use:   "send",
		Short: "Publish one message",
		Long: `Publish one message, from --body or standard input, and wait for the broker's confirm.

The body is sent byte for byte. Unless --content-type says otherwise, a JSON
object or array is application/json, other UTF-8 is text/plain, and the rest is
application/octet-stream. With neither --exchange nor --key, the message goes to
template.exchange with template.routing-key.`,
		Example: `  springhare send --exchange shop --key order.created --body '{"id": 7}'
  springhare send --key orders -H tenant=acme --json-header version=2 < order.json`,
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error { return d.parseHeaders() }),
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			s, err := g.service()
			if err == nil {
				err = d.complete(cmd, s)
			}
			if err == nil {
				err = s.connect(cmd.Context(), func(b broker) error { return d.send(cmd.Context(), b) })
			}
			if err != nil {
				return err
			}
			if g.json {
				return writeJSON(cmd.OutOrStdout(), sendReport{d.Exchange, d.RoutingKey, d.MessageID, d.ContentType, len(d.Raw)})
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Sent %s of %s to exchange %q with key %q, as message %s.\n",
				counted(len(d.Raw), "byte"), printable(d.ContentType), d.Exchange, d.RoutingKey, printable(d.MessageID))
			return err
		}),
	}
	flags := cmd.Flags()
	flags.StringVarP(&d.Exchange, "exchange", "e", "", "send to this `exchange`; without one, the key names a queue")
	flags.StringVarP(&d.RoutingKey, "key", "k", "", "the routing `key`")
	flags.StringVarP(&d.body, "body", "b", "", "send this `text` instead of standard input")
	flags.StringArrayVarP(&d.headers, "header", "H", nil, "add a text header, as `name=value`")
	flags.StringArrayVar(&d.jsonHeaders, "json-header", nil, "add a number, boolean, list or table header, as `name=json`")
	flags.StringVar(&d.ContentType, "content-type", "", "the content `type`")
	flags.StringVar(&d.ContentEncoding, "content-encoding", "", "the `encoding` that the body is in already")
	flags.StringVar(&d.MessageID, "message-id", "", "the message `id` (default random)")
	flags.StringVar(&d.CorrelationID, "correlation-id", "", "the correlation `id`")
	flags.StringVar(&d.ReplyTo, "reply-to", "", "the reply `address`")
	flags.StringVar(&d.Type, "type", "", "the type property, a `name`")
	flags.StringVar(&d.AppID, "app-id", "", "the app `id`")
	flags.Uint8Var(&d.Priority, "priority", 0, "the priority, a `number` up to 255")
	flags.DurationVar(&d.Expiration, "expiration", 0, "expire after waiting this `long` in a queue, such as 30s")
	flags.BoolVar(&d.transient, "transient", false, "let the message go if the broker restarts")
	return cmd
}

func (d *draft) send(ctx context.Context, b broker) (err error) {
	m := d.Message
	if m.Exchange == "" {
		if m.Exchange, err = topology.ExchangeTo(ctx, b.session, m.RoutingKey); err != nil {
			return err
		}
	}
	return b.template.Send(ctx, m.Exchange, m.RoutingKey, m.Raw, func(o *template.Outgoing) { o.Message = m })
}

func (d *draft) parseHeaders() error {
	d.Headers = map[string]any{}
	for i, header := range append(d.headers, d.jsonHeaders...) {
		name, text, ok := strings.Cut(header, "=")
		if !ok || name == "" {
			return fmt.Errorf("the header %q is not name=value", header)
		}
		if d.Headers[name] = text; i < len(d.headers) {
			continue
		}
		var value any
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if !json.Valid([]byte(text)) || decoder.Decode(&value) != nil {
			return fmt.Errorf("the value of the header %q is not JSON; for text, use --header", name)
		}
		d.Headers[name] = withNumbers(value)
	}
	_, err := codec.Publishing(&d.Message)
	return err
}

// withNumbers makes whole JSON numbers integers, and the others floats.
func withNumbers(value any) any {
	switch v := value.(type) {
	case json.Number:
		if whole, err := v.Int64(); err == nil {
			return whole
		}
		fraction, _ := v.Float64() // one out of range is infinite
		return fraction
	case []any:
		for i, item := range v {
			v[i] = withNumbers(item)
		}
	case map[string]any:
		for name, item := range v {
			v[name] = withNumbers(item)
		}
	}
	return value
}

// complete reads the body, and fills in what the flags left open.
func (d *draft) complete(cmd *cobra.Command, s service) (err error) {
	if !cmd.Flags().Changed("exchange") && !cmd.Flags().Changed("key") {
		d.Exchange, d.RoutingKey = s.Template.Exchange, s.Template.RoutingKey
	}
	if d.Exchange == "" && d.RoutingKey == "" {
		return usageError{errors.New("say where to send with --exchange, --key or both")}
	}
	if d.Raw = []byte(d.body); !cmd.Flags().Changed("body") {
		if d.Raw, err = readBody(cmd, s.Template.MaxMessageSize); err != nil {
			return err
		}
	}
	if d.ContentType == "" {
		d.ContentType = contentTypeOf(d.Raw)
	}
	if d.MessageID == "" {
		d.MessageID = wire.NewID()
	}
	d.Persistent = !d.transient
	return nil
}

func readBody(cmd *cobra.Command, limit int64) ([]byte, error) {
	if isTerminal(cmd.InOrStdin()) {
		cmd.PrintErrln("Type the body, and end it with Ctrl-D.")
	}
	body, err := interruptibly(cmd.Context(), func() ([]byte, error) { return io.ReadAll(io.LimitReader(cmd.InOrStdin(), limit+1)) })
	if int64(len(body)) > limit {
		return nil, fmt.Errorf("standard input holds more than %d bytes (template.max-message-size)", limit)
	}
	return body, err
}

func contentTypeOf(body []byte) string {
	switch text := bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); {
	case !utf8.Valid(body):
		return "application/octet-stream"
	case json.Valid(text) && (text[0] == '{' || text[0] == '['):
		return "application/json"
	}
	return "text/plain"
}
