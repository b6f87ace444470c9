package topology

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/springhare/springhare/internal/link"
)

// A refusal quotes the name that it is about, and the virtual host, within 255 bytes.
// These are the bytes that its own words leave for the two.
const (
	roomInDiffering  = 100
	roomInMisdeclare = 105
	roomInTypeOf     = 135
	// roomInNotFound also allows for the suffixes of the queues that Springhare adds.
	roomInNotFound = 200
)

// cutsRefusal reports whether the broker would have to shorten a refusal about name.
func cutsRefusal(vhost, name string, room int) bool { return len(name)+len(vhost) > room }

// closesOverRefusal reports whether it would close the connection instead.
// RabbitMQ 4.2 counts characters when it shortens one, which then does not fit.
func closesOverRefusal(s *link.Session, name string, room int) bool {
	return cutsRefusal(s.Vhost(), name, room) && strings.ContainsFunc(name+s.Vhost(), func(c rune) bool { return c > unicode.MaxASCII })
}

// checkName refuses a queue for which it is not safe to ask whether its parking queue exists.
func checkName(s *link.Session, queue string) error {
	if closesOverRefusal(s, queue, roomInNotFound) {
		return fmt.Errorf("its name and the virtual host are not ASCII and together pass %d bytes, "+
			"so the broker would close the connection when asked for its parking queue", roomInNotFound)
	}
	return nil
}
