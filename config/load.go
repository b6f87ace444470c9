package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/viper"

	"github.com/springhare/springhare/config/internal/discover"
	"github.com/springhare/springhare/config/internal/files"
	"github.com/springhare/springhare/config/internal/property"
	"github.com/springhare/springhare/config/internal/store"
	"github.com/springhare/springhare/config/internal/value"
)

// Option changes where [Load] looks.
type Option func(*options)

type options struct {
	discover.Request
	prefix   string
	viper    *viper.Viper
	nilViper bool
}

// File loads the file at path, which must exist, and its profile files, in
// place of searching for application.yml. Of several, the later wins.
func File(path string) Option { return func(o *options) { o.Files = append(o.Files, path) } }

// Dir takes the place of the working directory: the search and relative paths start there.
func Dir(dir string) Option { return func(o *options) { o.Roots.Dir = dir } }

// FS supplies packaged files, such as an embed.FS. It plays the part of Java's
// class path, so files on disk override those in it.
func FS(fsys fs.FS) Option { return func(o *options) { o.Roots.Packaged = fsys } }

// Profiles activates profiles in place of spring.profiles.active. The later wins.
func Profiles(names ...string) Option {
	return func(o *options) { o.Profiles = append(o.Profiles, value.List(strings.Join(names, ","))...) }
}

// Prefix reads the settings below another key than spring.rabbitmq, so that a
// service can have a Config for each of its brokers.
func Prefix(key string) Option { return func(o *options) { o.prefix = strings.Trim(key, ". ") } }

// Load reads files and the environment as Spring Boot does, and validates the
// result. With nothing configured it returns the [Default] settings.
//
// The error has a line for each problem, with its file, line and key, and never holds a secret.
func Load(opts ...Option) (*Config, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	if o.nilViper {
		return nil, errors.New("config.Viper was given nil, which Sub returns for a missing key; pass the whole viper")
	}
	if o.Roots.Dir != "" && !o.Roots.Disk(".").IsDir() {
		return nil, fmt.Errorf("%q is not a directory: %w", o.Roots.Dir, fs.ErrNotExist)
	}
	o.prefix = cmp.Or(o.prefix, defaultPrefix)
	o.Given = viperDocument(o.viper, o.prefix)
	found, err := discover.Load(o.Request)
	if err != nil {
		return nil, err
	}
	if o.Roots.Packaged != nil && o.viper == nil && len(found.Files) == 0 {
		return nil, errors.New("config.FS has no application.yml, .yaml or .properties at its root or in config/; use fs.Sub or config.File")
	}
	c := Default()
	c.loaded = &loaded{Result: found, prefix: o.prefix, roots: new(o.Roots), origins: map[string]*property.Property{}, byName: map[string]*namedListener{}}
	r := reader{loaded: c.loaded, path: property.ParsePath(c.loaded.prefix), refused: map[string]bool{}}
	r.read(c)
	if len(r.refusals) > 0 {
		return nil, refusal(inOrder(r.refusals))
	}
	c.loaded.Notices = inOrder(c.loaded.Notices)
	return c, nil
}

const defaultPrefix = "spring.rabbitmq"

// loaded is what a Config remembers of its sources. It does not change after Load.
type loaded struct {
	discover.Result // Raw values sit behind a second pointer, where fmt does not follow.
	prefix          string
	roots           *files.Roots
	origins         map[string]*property.Property // where and how each key below the prefix was written
	unused          []*Setting
	named           []*namedListener
	byName          map[string]*namedListener
}

// state gives a Config that was built in code a state without files.
func (c *Config) state() *loaded {
	if c.loaded == nil {
		return &loaded{Result: discover.Result{Store: store.New()}, prefix: defaultPrefix, roots: &files.Roots{}}
	}
	return c.loaded
}

// locate gives err the place of its key or, failing that, of the list item around it.
func (l *loaded) locate(key string, err error) diagnostic {
	if p := l.origins[key]; p != nil {
		return p.Diagnose(err)
	}
	return l.inItem(key, err)
}

// inItem gives err the place of the list item around key, and the indexes as typed, which may have gaps.
func (l *loaded) inItem(key string, err error) diagnostic {
	end := strings.LastIndex(key, "].") + 1
	d := l.origins[key[:end]+"."].Diagnose(err)
	d.Key = cmp.Or(d.Key, l.prefix+"."+key[:end]) + key[end:]
	return d
}

// Resolve expands the ${name} and ${name:default} placeholders of text from the
// environment and the loaded files. One that has no value is an error.
func (c *Config) Resolve(text string) (string, error) { return c.state().Store.View().Expand(text) }

// Bind fills target, a pointer, from the application's own settings at or below
// key, such as app.billing. They come from the same files, profiles and
// environment as the rest, with placeholders expanded.
//
// A field matches any relaxed spelling of its name or of its mapstructure tag,
// and keeps its value if nothing sets it. Maps keep the case of their keys.
func (c *Config) Bind(key string, target any) error {
	var prefix property.Path
	if key != "" {
		prefix = property.ParsePath(key)
	}
	return c.state().Store.View().Decode(prefix, target)
}
