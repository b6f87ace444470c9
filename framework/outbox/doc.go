// Package outbox sends messages as part of a database transaction.
//
// [Box.Send] stores a message in a table, in the caller's transaction. A relay
// inside the service publishes it after the commit, and deletes it once the broker
// has confirmed it. So it reaches the broker if and only if the transaction
// commits, whatever crashes in between. After a crash it may arrive twice, with
// the same message id; package inbox drops such duplicates.
//
//	box := outbox.New(db, outbox.Postgres)
//	app, err := framework.New(cfg, box.Option())
//
// The package links no database driver. For native pgx, see package pgxbox.
package outbox
