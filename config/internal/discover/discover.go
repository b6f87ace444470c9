// Package discover finds the files that Spring Boot would load, and merges
// their active documents in its order.
package discover

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/springhare/springhare/config/internal/files"
	"github.com/springhare/springhare/config/internal/property"
	"github.com/springhare/springhare/config/internal/store"
	"github.com/springhare/springhare/config/internal/syntax"
)

// MaxFiles is the limit on the files of one load, those of config trees included.
const MaxFiles = 10_000

// Request says where to look.
type Request struct {
	Roots    files.Roots
	Files    []string          // in place of the search
	Given    property.Document // in place of the search, unless nil
	Profiles []string          // in place of spring.profiles.active
}

// Result is what was found.
type Result struct {
	Store    *store.Store
	Files    []string // weakest first
	Profiles []string
	Notices  []property.Diagnostic
}

// Load reads and merges everything that req leads to. It walks the files twice:
// without profiles to learn which are active, and then with them.
func Load(req Request) (Result, error) {
	w := &walk{req: req, parsed: map[string][]property.Document{}, Result: Result{Store: store.New()}}
	w.run(nil)
	if profiles := w.activeProfiles(); cmp.Or(w.errs...) == nil {
		w.run(profiles)
	}
	return w.Result, errors.Join(w.errs...)
}

type walk struct {
	Result   // whose Profiles is nil in the first walk
	req      Request
	parsed   map[string][]property.Document
	visited  map[string]bool
	included []*property.Property // spring.profiles.include adds up over documents
	errs     []error
	lastURL  property.Diagnostic // where the latest location of an unsupported kind was written
}

// source is a file with the files of its profiles: name.ext and name-profile.ext in dir.
type source struct {
	dir               files.Place
	name, ext, format string
}

func (s source) file(suffix string) files.Place { return s.dir.Join(s.name + suffix + s.ext) }

// fail records err, unless it is nil.
func (w *walk) fail(err error) { w.errs = append(w.errs, err) }

func (w *walk) list(key string) []*property.Property { return w.items(w.Store.List(key)) }

func (w *walk) run(profiles []string) {
	w.Store.Clear()
	w.Result, w.visited = Result{Store: w.Store, Profiles: profiles}, map[string]bool{}
	for _, json := range w.Store.List("spring.application.json") {
		docs, err := syntax.JSON(json.Name, json.Text)
		w.fail(err)
		for _, doc := range docs {
			w.Store.AddAt(doc, store.EnvLayer+1)
		}
	}
	locations := w.locations(w.Store.List("spring.config.location"))
	further := slices.Concat(w.locations(w.Store.List("spring.config.additional-location")), w.locations(w.Store.List("spring.config.import")))
	switch {
	case len(w.req.Files) > 0 || w.req.Given != nil:
		w.merge(w.req.Given, nil, false)
		for _, name := range w.req.Files {
			w.named(name)
		}
	case len(locations) > 0:
		further = slices.Concat(locations, further)
	default:
		w.search()
	}
	for _, location := range further {
		w.follow(location, nil, false)
	}
}

// search loads the packaged files, then those of ./, ./config/ and ./config/*/.
func (w *walk) search() {
	roots := &w.req.Roots
	w.load(w.sourcesIn(slices.Concat(roots.InPackage("."), roots.InPackage("config"))), false)
	w.load(w.sourcesIn(append([]files.Place{roots.Disk("."), roots.Disk("config")}, subdirectories(roots.Disk("config"))...)), false)
}

func subdirectories(dir files.Place) []files.Place {
	children, _ := dir.Children() // The directory is optional.
	return slices.DeleteFunc(children, func(p files.Place) bool { return !p.IsDir() })
}

func (w *walk) sourcesIn(dirs []files.Place) []source {
	names := w.items(store.New().List("spring.config.name"))
	if len(names) == 0 {
		names = []*property.Property{{Text: "application"}}
	}
	var sources []source
	for _, dir := range dirs {
		for _, name := range names {
			for _, ext := range []string{".yaml", ".yml", ".properties"} {
				sources = append(sources, source{dir, name.Text, ext, ext})
			}
		}
	}
	return sources
}

// named loads a file that the caller asked for, packaged or on disk or both.
func (w *walk) named(location string) {
	location, hint := cutHint(location)
	places := slices.DeleteFunc(w.req.Roots.Candidates(location), func(p files.Place) bool { return !p.Exists() })
	if len(places) == 0 {
		w.fail(property.Diagnostic{Source: location, Err: fs.ErrNotExist})
	}
	for _, place := range slices.Backward(places) {
		if err := w.loadPlace(place, hint, false); err != nil {
			w.fail(property.Diagnostic{Source: location, Err: err})
		}
	}
}

var formatHint = regexp.MustCompile(`(?s)^(.*?)(?:\[(\.\w+)\])?$`)

// cutHint splits a location such as .env[.properties].
func cutHint(location string) (name, ext string) {
	m := formatHint.FindStringSubmatch(location)
	return m[1], m[2]
}

func (w *walk) loadPlace(place files.Place, format string, specific bool) error {
	if place.IsDir() {
		w.load(w.sourcesIn([]files.Place{place}), specific)
		return nil
	}
	ext := path.Ext(place.Base())
	format = strings.ToLower(cmp.Or(format, ext))
	if !slices.Contains(syntax.Formats, format) {
		return errors.New("must end in .yml, .yaml or .properties, or have a hint such as [.yml] after its name")
	}
	w.load([]source{{place.Parent(), strings.TrimSuffix(place.Base(), ext), ext, format}}, specific)
	return nil
}

// load merges the files of sources, then those of each profile. Content is
// specific when only some profiles reach it.
func (w *walk) load(sources []source, specific bool) {
	for _, s := range sources {
		w.loadFile(s.file(""), s.format, specific)
	}
	for _, profile := range w.Profiles {
		for _, s := range sources {
			w.loadFile(s.file("-"+profile), s.format, true)
		}
	}
}

// visit reports whether place exists, is new, and is within the limit.
func (w *walk) visit(place files.Place) bool {
	if !place.Exists() || w.visited[place.String()] || len(w.visited) > MaxFiles {
		return false
	}
	if w.visited[place.String()] = true; len(w.visited) > MaxFiles {
		w.fail(fmt.Errorf("%q is past the limit of %d files", place, MaxFiles))
		return false
	}
	return true
}

func (w *walk) loadFile(place files.Place, format string, specific bool) {
	if !w.visit(place) {
		return
	}
	name := place.String()
	if _, ok := w.parsed[name]; !ok {
		docs, err := syntax.Read(place, format)
		w.parsed[name] = docs
		w.fail(err)
	}
	w.Files = append(w.Files, name)
	for _, doc := range w.parsed[name] {
		w.merge(doc, new(place.Parent()), specific)
	}
}

// merge adds a document, if it is active, and then what it imports.
func (w *walk) merge(doc property.Document, dir *files.Place, specific bool) {
	control := controlKeys(doc)
	if active, gated := w.isActive(control); active {
		w.Store.Add(doc)
		w.noteProfiles(control, specific || gated)
		for _, location := range w.locations(control["spring.config.import"]) {
			w.follow(location, dir, specific || gated)
		}
	}
}

func (w *walk) items(props []*property.Property) []*property.Property {
	items, err := w.Store.Items(props)
	w.fail(err)
	return items
}
