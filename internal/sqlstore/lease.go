package sqlstore

import (
	"context"
	"fmt"
	"time"
)

// Lease says which replica relays.
type Lease struct {
	// Holder names one unbroken time of holding the lease, in letters and digits.
	Holder string
	// WakeQueue is where the holder hears of new rows, or "".
	WakeQueue string
	Expired   bool
}

// Lease returns the present lease.
func (s *Store) Lease(ctx context.Context) (lease Lease, err error) {
	var left, format int64
	err = s.queryRow(ctx, "SELECT holder, wake_queue, expires_at - {now}, format FROM {lease} WHERE id = 1",
		&lease.Holder, &lease.WakeQueue, &left, &format)
	if lease.Expired = left <= 0; err == nil && format != Format {
		err = fmt.Errorf("table %slease no longer has its row of format %d", s.prefix, Format)
	}
	return lease, err
}

// TakeLease gives the lease to holder for d, if it has expired.
func (s *Store) TakeLease(ctx context.Context, holder string, d time.Duration) (bool, error) {
	changed, err := s.exec(ctx, s.pool,
		"UPDATE {lease} SET holder = ?, wake_queue = '', expires_at = {now} + ? WHERE id = 1 AND expires_at <= {now}", holder, d.Milliseconds())
	return changed > 0, err
}

// RenewLease extends a lease to d from now, unless another holder has taken it.
// The expiry always changes, since MySQL counts only the rows that do.
func (s *Store) RenewLease(ctx context.Context, lease Lease, d time.Duration) (bool, error) {
	changed, err := s.exec(ctx, s.pool,
		"UPDATE {lease} SET wake_queue = ?, expires_at = {now} + ? + CASE WHEN expires_at = {now} + ? THEN 1 ELSE 0 END WHERE id = 1 AND holder = ?",
		lease.WakeQueue, d.Milliseconds(), d.Milliseconds(), lease.Holder)
	return changed > 0, err
}

// ReleaseLease lets another replica take over at once.
func (s *Store) ReleaseLease(ctx context.Context, holder string) error {
	_, err := s.exec(ctx, s.pool, "UPDATE {lease} SET holder = '', wake_queue = '', expires_at = 0 WHERE id = 1 AND holder = ?", holder)
	return err
}
