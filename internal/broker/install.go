package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// unfinished is the suffix of a file that stands beside a folder for as long
// as the installation in it is incomplete.
const unfinished = ".unfinished"

// Install returns what Find does, after installing RabbitMQ in the cache
// folder if there is none: conda-forge's 4.2 where micromamba exists, else
// Debian's package. It needs no privileges and starts no service.
func Install(ctx context.Context, progress io.Writer) (Installation, error) {
	if in, err := Find(); !errors.Is(err, ErrNotInstalled) || errUnsupported != nil {
		return in, err
	}
	folder, source, fill := condaFolder, "conda-forge", Conda("rabbitmq-server=4.2")
	if _, ok := commandDir("micromamba"); !ok {
		folder, source, fill = debianFolder, "the system's apt sources", Debian(`erlang-\S+`, "rabbitmq-server")
		if _, ok := commandDir("apt-get"); !ok {
			return Installation{}, fmt.Errorf("%w: put micromamba on PATH, install RabbitMQ (on macOS, brew install rabbitmq), "+
				"or set %s to the amqp:// URL of a running broker", ErrNotInstalled, EnvBroker)
		}
	}
	cache, err := cacheDir()
	if err != nil {
		return Installation{}, err
	}
	if err := fill.Into(ctx, filepath.Join(cache, folder), "RabbitMQ from "+source, progress); err != nil {
		return Installation{}, err
	}
	return Find()
}

// Source fills a folder with a program, without privileges.
type Source func(ctx context.Context, dir string) error

// Installed reports whether [Source.Into] has finished filling dir.
func Installed(dir string) bool { return exists(dir) && !exists(dir+unfinished) }

// Into installs what in dir, unless that has been done. Processes may call it at once.
func (fill Source) Into(ctx context.Context, dir, what string, progress io.Writer) error {
	lock, err := lockCache(ctx, filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer lock.Close()
	if Installed(dir) {
		return nil
	}
	fmt.Fprintf(progress, "Installing %s into %s\n", what, dir)
	if err := errors.Join(os.WriteFile(dir+unfinished, nil, 0o644), os.RemoveAll(dir)); err != nil {
		return err
	}
	if err := fill(ctx, dir); err != nil {
		return fmt.Errorf("install %s: %w", what, err)
	}
	return os.Remove(dir + unfinished)
}

// lockCache waits for the cache folder's lock, which lasts until the file is closed.
func lockCache(ctx context.Context, cache string) (*os.File, error) {
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(cache, "install.lock"))
	if err != nil {
		return nil, err
	}
	if err := poll(ctx, func() (bool, error) { return tryLock(file) }); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Conda is a package of conda-forge, such as "postgresql=18".
func Conda(spec string) Source {
	return func(ctx context.Context, dir string) error {
		_, err := run(ctx, "", "micromamba", "create", "--quiet", "--yes", "--prefix", dir, "--override-channels", "--channel", "conda-forge", spec)
		return err
	}
}

// Debian is the packages that apt offers under these names, and those of their
// dependencies whose names match wanted. They are unpacked, with package lists of
// their own, because installing would take root and start a service on every interface.
func Debian(wanted string, names ...string) Source {
	return func(ctx context.Context, dir string) error { return unpackDebian(ctx, dir, wanted, names) }
}

func unpackDebian(ctx context.Context, dir, wanted string, names []string) error {
	work := filepath.Join(dir, "apt")
	if err := os.MkdirAll(filepath.Join(work, "lists", "partial"), 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	apt := func(tool string, args ...string) ([]byte, error) {
		private := []string{"-o", "Dir::State::Lists=" + filepath.Join(work, "lists"), "-o", "Dir::Cache=" + work}
		return run(ctx, work, tool, append(private, args...)...)
	}
	if _, err := apt("apt-get", "update"); err != nil {
		return err
	}
	depends, err := apt("apt-cache", append([]string{"depends", "--recurse", "--important"}, names...)...)
	if err != nil {
		return err
	}
	download := slices.Concat([]string{"download"}, names, regexp.MustCompile(`(?m)^(`+wanted+`)$`).FindAllString(string(depends), -1))
	if _, err := apt("apt-get", download...); err != nil {
		return err
	}
	files, err := os.ReadDir(work)
	if err != nil {
		return err
	}
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".deb" {
			continue
		}
		if _, err := run(ctx, work, "dpkg-deb", "--extract", file.Name(), dir); err != nil {
			return err
		}
	}
	return nil
}

func run(ctx context.Context, dir, name string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	return output(cmd)
}

// output runs cmd and returns what it printed, in the error too if it fails.
func output(cmd *exec.Cmd) ([]byte, error) {
	cmd.WaitDelay = 15 * time.Second // it also bounds reading what has been printed, which a busy machine delays
	out, err := cmd.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, bytes.TrimSpace(out))
	}
	return out, nil
}
