// Package inbox gives each message its effect on a database exactly once.
//
// A handler runs in one transaction with a record of its message's id, and with
// whatever it sends through the box. The message is acked after the commit. A
// message whose id is on record is a duplicate, and is acked unhandled.
//
//	inbox.Handle(box, "orders", func(ctx context.Context, tx *sql.Tx, m *listener.Message[Order]) error {
//		_, err := tx.ExecContext(ctx, "UPDATE stock SET reserved = reserved + 1 WHERE item = $1", m.Body.Item)
//		return err
//	})
//
// Ids are recorded under the listener's name, for the time that outbox.KeepIDs sets.
package inbox
