// Package files finds and reads files on disk and in a file system that is
// packaged with the program, by Spring's file: and classpath: locations.
package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the limit on one file.
const MaxSize = 4 << 20

// Roots are where relative locations start.
type Roots struct {
	Dir      string // empty for the working directory
	Packaged fs.FS  // may be nil
}

// Place is a file or directory, which need not exist.
type Place struct {
	fsys fs.FS
	path string
}

// Disk is the place of name on disk.
func (r *Roots) Disk(name string) Place { return Place{disk{}, r.Dir}.Join(name) }

// InPackage is the place of name in the packaged files, if there are any.
func (r *Roots) InPackage(name string) []Place {
	if r.Packaged == nil {
		return nil
	}
	return []Place{{r.Packaged, path.Clean(strings.TrimLeft(name, "/"))}}
}

// Candidates lists where a location may be, the likeliest first. Go has no
// class path, so classpath: means the packaged files, then the directories in
// which application.yml is sought.
func (r *Roots) Candidates(location string) []Place {
	if name, ok := strings.CutPrefix(location, "classpath:"); ok {
		name = strings.TrimLeft(name, "/")
		return slices.Concat(r.InPackage(name), r.InPackage("config/"+name), []Place{r.Disk(name), r.Disk("config/" + name)})
	}
	if name, ok := strings.CutPrefix(location, "file:"); ok {
		return []Place{r.Disk(strings.TrimPrefix(name, "//"))}
	} else if filepath.IsAbs(location) {
		return []Place{r.Disk(location)}
	}
	return append([]Place{r.Disk(location)}, r.InPackage(location)...)
}

// ReadFile reads the first candidate of location that exists.
func (r *Roots) ReadFile(location string) (data []byte, err error) {
	for _, place := range r.Candidates(location) {
		if place.Exists() {
			err = place.open(func(r io.Reader) error { data, err = io.ReadAll(r); return err })
			return data, err
		}
	}
	return nil, fmt.Errorf("%s: %w", location, fs.ErrNotExist)
}

// String names the place in messages.
func (p Place) String() string {
	if p.fsys != (disk{}) {
		return "classpath:" + p.path
	}
	return p.path
}

// Base is the last element of the path.
func (p Place) Base() string { return filepath.Base(p.path) }

// Join is the place of name, which is relative to p unless it is absolute.
func (p Place) Join(name string) Place {
	if filepath.IsAbs(name) {
		return Place{disk{}, filepath.Clean(name)}
	}
	return Place{p.fsys, filepath.ToSlash(filepath.Join(p.path, name))}
}

// Parent is the directory that holds p.
func (p Place) Parent() Place { return p.Join("..") }

// disk is the operating system's files. Unlike [os.DirFS] it takes any path.
type disk struct{}

func (disk) Open(name string) (fs.File, error)     { return os.Open(name) }
func (disk) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

// Exists reports whether something is there. What may not be looked at counts,
// so that reading it reports the cause.
func (p Place) Exists() bool {
	_, err := fs.Stat(p.fsys, p.path)
	return err == nil || errors.Is(err, fs.ErrPermission)
}

// IsDir reports whether p is a directory, or a link to one.
func (p Place) IsDir() bool {
	info, err := fs.Stat(p.fsys, p.path)
	return err == nil && info.IsDir()
}

// Children lists a directory in order, without the ..data entries of a Kubernetes mount.
func (p Place) Children() ([]Place, error) {
	entries, err := fs.ReadDir(p.fsys, p.path)
	var children []Place
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "..") {
			children = append(children, p.Join(entry.Name()))
		}
	}
	return children, err
}

// Text returns the whole text of a file; see [Place.Stream].
func (p Place) Text() (string, error) {
	var text strings.Builder
	err := p.Stream(func(r io.Reader) error { _, err := io.Copy(&text, r); return err })
	if strings.Contains(text.String(), "\x00") {
		return "", fmt.Errorf("%s holds NUL bytes, as UTF-16 does; save the file as UTF-8", p)
	}
	return text.String(), err
}

// Stream hands use the text of a file, which is UTF-8 or what a byte order mark
// announces. Invalid bytes become U+FFFD, which does no harm in a comment.
func (p Place) Stream(use func(io.Reader) error) error {
	decoder := unicode.BOMOverride(unicode.UTF8.NewDecoder())
	return p.open(func(r io.Reader) error { return use(transform.NewReader(r, decoder)) })
}

// open hands use the bytes of a regular file of at most [MaxSize] bytes.
func (p Place) open(use func(io.Reader) error) error {
	content := &io.LimitedReader{N: MaxSize + 1}
	if info, err := fs.Stat(p.fsys, p.path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", p)
	} else if err == nil && info.Size() > MaxSize {
		content.N = 0 // There is no need to read it.
	}
	file, err := p.fsys.Open(p.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	content.R = file
	if err = use(content); content.N == 0 {
		return fmt.Errorf("%s is larger than the limit of %d MB", p, MaxSize>>20)
	}
	return err
}
