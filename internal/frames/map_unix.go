//go:build unix

package frames

import (
	"os"
	"syscall"
)

// mapFile maps a file, which lets the system read and drop its pages as it needs.
func mapFile(file *os.File, size int) (content []byte, unmap func(), err error) {
	content, err = syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ, syscall.MAP_SHARED)
	return content, func() { _ = syscall.Munmap(content) }, err // only a wrong address fails that
}
