//go:build unix

package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

// TestTutorial follows the tutorial in an empty folder. It saves each block that
// starts with a file's name, and runs the commands of each console block. A text
// block is what the service prints next.
func TestTutorial(t *testing.T) {
	sh := newShell(t, brokertest.Vhost(t))
	var running *service
	ran := 0
	for _, b := range readPage(t, "../../../docs/"+tutorial).blocks {
		switch name := savedAs.FindStringSubmatch(b.text); {
		case name != nil:
			require.NoError(t, os.WriteFile(filepath.Join(sh.dir, name[1]), []byte(b.text), 0o600))
		case b.language == "text":
			running.expect(b.text)
		case b.language == "console":
			for _, step := range strings.Split("\n"+b.text, "\n$ ")[1:] {
				command, shown, _ := strings.Cut(step, "\n")
				t.Log("$", command)
				if ran++; command != "go run ." {
					require.Equal(t, stable(shown), stable(sh.run(command)))
					continue
				}
				running.interrupt()
				running = sh.start(command)
				running.expect(shown)
			}
		default:
			require.Equal(t, "sh", b.language, "the block at line %d is not followed", b.line) // which starts a broker
		}
	}
	running.interrupt()
	require.Positive(t, ran)
}

var savedAs = regexp.MustCompile(`^(?://|#) (\w+\.(?:go|yml))\n`)

// varying matches what differs between runs: the time, a generated id, a parked message's age and a test's duration.
var varying = regexp.MustCompile(`^\d{4}/\d\d/\d\d [\d:]{8}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|^\d+[ms]\b| \d+\.\d{3}s$`)

// stable returns the lines of output without blank ones, downloads and what varies between runs.
func stable(output string) (lines []string) {
	for line := range strings.Lines(output) {
		if line = strings.Join(strings.Fields(line), " "); line != "" && !strings.HasPrefix(line, "go: downloading ") {
			lines = append(lines, varying.ReplaceAllString(line, "*"))
		}
	}
	return lines
}
