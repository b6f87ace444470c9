// Package database runs throwaway database servers for tests and benchmarks.
//
// A server lives in a temporary folder, listens on a free loopback port, and
// takes a random password. Its processes and its folder go on Stop, or when the
// process that started it ends in any way.
package database

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/springhare/springhare/internal/broker"
)

// EnvDebian names a variable that, if set, takes Debian's packages even where conda-forge's are to be had.
const EnvDebian = "SPRINGHARE_TEST_DEBIAN_DATABASES"

// ErrNotInstalled means that this machine has no such server to start.
var ErrNotInstalled = errors.New("not installed")

// Program is a server that can be installed.
type Program struct {
	name string
	// conda is empty if conda-forge has no package of it.
	conda, condaFolder string
	debian             broker.Source
	debianFolder       string
}

// The programs. From Debian, MySQL is MariaDB.
var (
	Postgres = Program{
		name: "PostgreSQL", conda: "postgresql=18", condaFolder: "postgresql-18", debianFolder: "postgresql-debian",
		debian: broker.Debian(`postgresql-\d+|lib(pq|icu|xml2|ldap|sasl2-2|uring|numa)\S*`, "postgresql"),
	}
	MySQL = Program{
		name: "MySQL", conda: "mysql-server=9", condaFolder: "mysql-9", debianFolder: "mariadb-debian",
		debian: broker.Debian(`lib(aio|uring|numa|pcre2)\S*`, "mariadb-server-core", "mariadb-client-core"),
	}
	PgBouncer = Program{name: "PgBouncer", debianFolder: "pgbouncer-debian", debian: broker.Debian(`lib(event|c-?ares)\S*`, "pgbouncer")}
)

func onPath(command string) bool {
	_, err := exec.LookPath(command)
	return err == nil
}

// choose returns where the program is installed on this machine, and from what.
func (p Program) choose() (dir string, source broker.Source, err error) {
	cache, err := os.UserCacheDir()
	if os.Geteuid() == 0 { // the servers then run as a user who cannot enter root's home
		cache, err = "/var/cache", nil
	}
	switch cache = filepath.Join(cache, "springhare"); {
	case err != nil:
		return "", nil, err
	case p.conda != "" && onPath("micromamba") && os.Getenv(EnvDebian) == "":
		return filepath.Join(cache, p.condaFolder), broker.Conda(p.conda), nil
	case onPath("apt-get"):
		return filepath.Join(cache, p.debianFolder), p.debian, nil
	}
	return "", nil, fmt.Errorf("%s is %w, and this machine has no way to install it", p.name, ErrNotInstalled)
}

// Install installs the program in the cache folder, unless it is there: from
// conda-forge where micromamba exists, else from Debian's packages.
func (p Program) Install(ctx context.Context, progress io.Writer) error {
	dir, source, err := p.choose()
	if err != nil {
		return err
	}
	return source.Into(ctx, dir, p.name, progress)
}

// installation is the folder that holds a program.
type installation string

func (p Program) find() (installation, error) {
	dir, _, err := p.choose()
	if err == nil && !broker.Installed(dir) {
		err = fmt.Errorf("%s is %w", p.name, ErrNotInstalled)
	}
	return installation(dir), err
}

// path returns where one of the installation's commands is, or "".
func (in installation) path(command string) string {
	for _, pattern := range []string{"bin", "usr/bin", "usr/sbin", "usr/lib/postgresql/*/bin"} {
		if found, _ := filepath.Glob(filepath.Join(string(in), pattern, command)); len(found) > 0 {
			return found[len(found)-1]
		}
	}
	return ""
}

// environment lets unpacked programs find their libraries, and hides the user's own database settings.
func (in installation) environment() []string {
	libraries, _ := filepath.Glob(filepath.Join(string(in), "usr/lib/*-linux-gnu*"))
	return []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "LD_LIBRARY_PATH=" + strings.Join(libraries, ":")}
}
