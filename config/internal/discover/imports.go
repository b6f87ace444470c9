package discover

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/springhare/springhare/config/internal/files"
	"github.com/springhare/springhare/config/internal/placeholder"
	"github.com/springhare/springhare/config/internal/property"
	"github.com/springhare/springhare/config/internal/value"
)

var scheme = regexp.MustCompile(`(?i)^[a-z][a-z0-9+-]+:`) // One letter would be a Windows drive.

// locations expands a list of locations. It skips an optional one whose placeholder has no value.
func (w *walk) locations(props []*property.Property) []*property.Property {
	items, err := w.Store.Items(props)
	if _, unresolved := errors.AsType[*placeholder.Error](err); !unresolved {
		w.fail(err)
		return items
	}
	for _, p := range props {
		for _, typed := range value.List(p.Text) {
			if text, err := w.Store.Expand(typed); err == nil {
				items = append(items, p.Expanded(text))
			} else if strings.HasPrefix(typed, "optional:") {
				w.Notices = append(w.Notices, p.Diagnose(fmt.Errorf("an optional location is skipped: %w", err)))
			} else {
				w.fail(p.Diagnose(err))
			}
		}
	}
	return items
}

// follow loads an import or a spring.config.location. A plain relative path
// starts at from, if that is not nil.
func (w *walk) follow(item *property.Property, from *files.Place, specific bool) {
	for location := range strings.SplitSeq(item.Text, ";") {
		location, optional := strings.CutPrefix(strings.TrimSpace(location), "optional:")
		var err error
		switch kind := scheme.FindString(location); kind {
		case "configtree:":
			err = w.loadTrees(strings.TrimPrefix(location, kind))
		case "", "file:", "classpath:":
			err = w.loadLocation(location, from, specific)
		default:
			err = fmt.Errorf("%s imports are not supported; supply those settings in a file, a configtree or the environment", kind)
			if optional {
				w.Notices = append(w.Notices, item.Diagnose(err))
			} else {
				w.fail(item.Diagnose(err))
			}
			w.lastURL = item.Diagnose(nil)
			continue // The location may hold a login, and is not shown.
		}
		if w.lastURL == item.Diagnose(nil) {
			location = "what follows the URL" // A comma in its password may have cut this from it.
		}
		if missing := errors.Is(err, fs.ErrNotExist); missing && !optional {
			w.fail(item.Diagnose(fmt.Errorf("%s: %w; put optional: before it if it may be absent", location, err)))
		} else if !missing && err != nil {
			w.fail(item.Diagnose(fmt.Errorf("%s: %w", location, err)))
		}
	}
}

func (w *walk) loadLocation(location string, from *files.Place, specific bool) error {
	location, hint := cutHint(location)
	location, inEach, wildcard := strings.Cut(location, "*/")
	places := w.req.Roots.Candidates(location)
	if from != nil && !scheme.MatchString(location) {
		places = []files.Place{from.Join(location)}
	} else if from != nil && strings.HasPrefix(location, "classpath:") {
		places = append(places, from.Join(strings.TrimLeft(strings.TrimPrefix(location, "classpath:"), "/")))
	}
	i := slices.IndexFunc(places, files.Place.Exists)
	if i < 0 {
		return fs.ErrNotExist
	}
	if !wildcard {
		return w.loadPlace(places[i], hint, specific)
	}
	var errs []error
	for _, dir := range subdirectories(places[i]) {
		errs = append(errs, w.loadPlace(dir.Join(inEach), hint, specific))
	}
	return errors.Join(errs...)
}

// loadTrees loads a directory with one file for each key or, after /*/, each directory in it.
func (w *walk) loadTrees(location string) error {
	location, wildcard := strings.CutSuffix(location, "*/")
	dirs := []files.Place{w.req.Roots.Disk(location)}
	if !dirs[0].Exists() {
		return fs.ErrNotExist
	}
	if wildcard {
		dirs = subdirectories(dirs[0])
	}
	for _, dir := range dirs {
		doc, err := w.readTree(nil, dir, nil)
		if err != nil {
			return err
		}
		w.Store.Add(doc)
		w.Files = append(w.Files, "configtree:"+dir.String())
	}
	return nil
}

func (w *walk) readTree(doc property.Document, place files.Place, key property.Builder) (property.Document, error) {
	if !w.visit(place) {
		return doc, nil
	}
	if len(key) > 0 && !place.IsDir() {
		// A file that cannot be read may be another program's secret: it matters only if used.
		text, err := place.Text()
		if strings.Count(text, "\n") == 1 { // as echo leaves it
			text = strings.TrimSuffix(strings.TrimSuffix(text, "\n"), "\r")
		}
		return doc.Append(key, property.Property{Source: &property.Source{Name: place.String(), Flaw: err}, Text: text, Literal: true}), nil
	}
	children, err := place.Children()
	for i := 0; i < len(children) && err == nil; i++ {
		doc, err = w.readTree(doc, children[i], key.Join(children[i].Base()))
	}
	return doc, err
}
