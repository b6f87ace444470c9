package link

import (
	"fmt"

	"github.com/springhare/springhare/internal/wire"
)

// AtLeast reports whether the broker gave that version or a later one.
func (s *Session) AtLeast(major, minor int) bool {
	version, _ := wire.Text(s.conn.Properties["version"])
	var hasMajor, hasMinor int
	_, _ = fmt.Sscanf(version, "%d.%d", &hasMajor, &hasMinor) // what it cannot read stays 0
	return hasMajor > major || (hasMajor == major && hasMinor >= minor)
}
