package manual

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
)

const module = "github.com/springhare/springhare/"

// tutorial is the page whose files make up one program, which a test of its own builds.
const tutorial = "tutorial.md"

// importable is what a block of declarations may use without importing it,
// by the last element of the path or by the name before an equals sign.
var importable = strings.Fields(`
	bytes cmp context embed errors fmt io log maps os slices strconv strings sync syscall testing time
	crypto/rand crypto/tls database/sql encoding/json encoding/xml log/slog net net/http os/signal sync/atomic
	amqp=github.com/rabbitmq/amqp091-go
	github.com/prometheus/client_golang/prometheus/promhttp
	github.com/stretchr/testify/assert github.com/stretchr/testify/require
	go.opentelemetry.io/otel go.opentelemetry.io/otel/attribute go.opentelemetry.io/otel/propagation
	go.opentelemetry.io/otel/metric go.opentelemetry.io/otel/trace go.opentelemetry.io/otel/exporters/prometheus
	sdkmetric=go.opentelemetry.io/otel/sdk/metric sdktrace=go.opentelemetry.io/otel/sdk/trace
	go.uber.org/fx go.uber.org/fx/fxtest golang.org/x/sync/errgroup
	pgx=github.com/jackc/pgx/v5 github.com/jackc/pgx/v5/pgxpool gorm.io/gorm ` +
	module + "framework/outbox " + module + "framework/outbox/pgxbox " + module + "framework/inbox " +
	module + "config " + module + "listener " + module + "template " + module + "template/message " +
	module + "framework " + module + "framework/haretest " + module + "framework/observe " + module + "framework/protobuf")

// page is a Markdown file, split into its fenced blocks and the rest.
type page struct {
	path   string
	prose  string
	blocks []block
}

type block struct {
	language, text string
	line           int // of the first line of text
}

var fence = regexp.MustCompile("^(\\s*)(```+)\\s*(\\w*)")

func readPage(t *testing.T, file string) page {
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	p := page{path: file}
	var open []string // the fence of the block being read
	for i, line := range slices.Collect(strings.Lines(string(data))) {
		switch found := fence.FindStringSubmatch(line); {
		case open == nil && found == nil:
			p.prose += line
		case open == nil:
			open = found
			p.blocks = append(p.blocks, block{language: found[3], line: i + 2})
		case strings.TrimSpace(line) == open[2]:
			open = nil
		default:
			p.blocks[len(p.blocks)-1].text += strings.TrimPrefix(line, open[1])
		}
	}
	require.Nil(t, open, "%s ends inside a block", file)
	return p
}

func pages(t *testing.T) (all []page) {
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md", "examples/*/*.md"} {
		files, err := filepath.Glob("../../../" + pattern)
		require.NoError(t, err)
		for _, file := range files {
			file, err = filepath.Abs(file)
			require.NoError(t, err)
			all = append(all, readPage(t, file))
		}
	}
	require.NotEmpty(t, all)
	return all
}

// sources returns a Go file for each block that is a whole file, and one for the
// page's other blocks together. Errors in them point to the lines of the page.
func (p page) sources(t *testing.T) (files []string) {
	declarations := ""
	for _, b := range p.blocks {
		if b.language != "go" {
			continue
		}
		source := fmt.Sprintf("//line %s:%d:1\n%s", p.path, b.line, b.text)
		if _, err := parser.ParseFile(token.NewFileSet(), "", source, parser.PackageClauseOnly); err == nil {
			files = append(files, source)
		} else {
			declarations += source
		}
	}
	if declarations != "" {
		files = append(files, withImports(t, declarations))
	}
	return files
}

func withImports(t *testing.T, declarations string) string {
	const clause = "package page\n"
	file, err := parser.ParseFile(token.NewFileSet(), "", clause+declarations, 0)
	assert.NoError(t, err, "a Go block is a whole file or top-level declarations")
	imports := ""
	for _, entry := range importable {
		name, importPath, named := strings.Cut(entry, "=")
		if !named {
			name, importPath = path.Base(entry), entry
		}
		if slices.ContainsFunc(file.Unresolved, func(id *ast.Ident) bool { return id.Name == name }) {
			imports += fmt.Sprintf("import %s %q\n", name, importPath)
		}
	}
	return clause + imports + declarations
}

func TestGoBlocksCompile(t *testing.T) {
	temp, overlay := t.TempDir(), map[string]string{}
	add := func(name, content string) {
		name, err := filepath.Abs(name)
		require.NoError(t, err)
		overlay[name] = filepath.Join(temp, fmt.Sprint(len(overlay)))
		require.NoError(t, os.WriteFile(overlay[name], []byte(content), 0o600))
	}
	var packages []string
	for _, p := range pages(t) {
		if filepath.Base(p.path) == tutorial {
			continue
		}
		for _, source := range p.sources(t) {
			dir := fmt.Sprint("./blocks/p", len(packages))
			add(dir+"/block.go", source)
			add(dir+"/application.yml", "") // for blocks that embed it
			packages = append(packages, dir)
		}
	}
	require.NotEmpty(t, packages)
	encoded, err := json.Marshal(map[string]any{"Replace": overlay})
	require.NoError(t, err)
	overlayFile := filepath.Join(temp, "overlay.json")
	require.NoError(t, os.WriteFile(overlayFile, encoded, 0o600))

	// This compiles as go build does, and saves linking each main package.
	args := append([]string{"list", "-export", "-f", "{{/**/}}", "-overlay", overlayFile}, packages...)
	output, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	assert.NoError(t, err, "%s\nA package that is undefined may be missing from importable.", output)
}

var (
	springKey     = regexp.MustCompile(`(?m)^spring[:.]`)
	belowRabbitMQ = regexp.MustCompile(`(?m)^(listener|template|topology|ssl)[:.]`)
	neededVar     = regexp.MustCompile(`\$\{([A-Z][A-Z0-9_]*)\}`)
	profileGate   = regexp.MustCompile(`on-profile: *["']?([\w-]+)`)
)

func TestYAMLBlocksLoad(t *testing.T) {
	loaded := 0
	for _, p := range pages(t) {
		for _, b := range p.blocks {
			text := b.text
			switch {
			case b.language != "yaml" && b.language != "yml":
				continue
			case springKey.MatchString(text) && strings.Contains(text, "rabbitmq"):
			case belowRabbitMQ.MatchString(text): // an excerpt
				text = "spring.rabbitmq:\n  " + strings.ReplaceAll(text, "\n", "\n  ")
			default:
				continue
			}
			loaded++
			t.Run(fmt.Sprintf("%s:%d", filepath.Base(p.path), b.line), func(t *testing.T) { load(t, text) })
		}
	}
	assert.Positive(t, loaded)
}

// load loads settings with no profile and then with each that they name. It
// supplies their variables, and excuses the certificates that they name.
func load(t *testing.T, settings string) {
	for _, needed := range neededVar.FindAllStringSubmatch(settings, -1) {
		t.Setenv(needed[1], "1")
	}
	profiles := [][]string{nil}
	for _, gate := range profileGate.FindAllStringSubmatch(settings, -1) {
		profiles = append(profiles, gate[1:])
	}
	for _, active := range profiles {
		_, err := config.Load(config.FS(fstest.MapFS{"application.yml": {Data: []byte(settings)}}), config.Profiles(active...))
		if err == nil {
			continue
		}
		for problem := range strings.Lines(err.Error()) {
			assert.Regexp(t, `ssl\..*(no such file|does not exist)`, problem, "with the profiles %q", active)
		}
	}
}

var (
	codeSpan  = regexp.MustCompile("`[^`]*`")
	link      = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)`)
	heading   = regexp.MustCompile(`(?m)^#+ +(.+?)\s*$`)
	notInSlug = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors returns the fragments that GitHub gives to the headings.
func (p page) anchors() (all []string) {
	seen := map[string]int{}
	for _, h := range heading.FindAllStringSubmatch(p.prose, -1) {
		slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
		if seen[slug]++; seen[slug] > 1 {
			slug = fmt.Sprint(slug, "-", seen[slug]-1)
		}
		all = append(all, slug)
	}
	return all
}

func TestRelativeLinksResolve(t *testing.T) {
	for _, p := range pages(t) {
		for _, found := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, "code"), -1) {
			to, err := url.Parse(found[1] + found[2])
			if !assert.NoError(t, err, p.path) || to.Scheme != "" {
				continue
			}
			target := p.path
			if to.Path != "" {
				target = filepath.Join(filepath.Dir(p.path), to.Path)
			}
			if _, err := os.Stat(target); errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s links to %s, which does not exist", p.path, to)
			} else if to.Fragment != "" && filepath.Ext(target) == ".md" {
				assert.Contains(t, readPage(t, target).anchors(), to.Fragment, "%s links to %s", p.path, to)
			}
		}
	}
}
