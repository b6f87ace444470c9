//go:build unix

package database

import (
	"os"
	"syscall"
)

// nobody is who the servers run as when root starts them, since they refuse to run as root.
const nobody = 65534

// asServer also puts the process out of reach of the terminal's Ctrl-C.
func asServer() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attributes
}

func giveToServer(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}
