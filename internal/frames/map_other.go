//go:build !unix

package frames

import "os"

// mapFile reads a file, since the standard library cannot map one here.
func mapFile(file *os.File, size int) (content []byte, unmap func(), err error) {
	content = make([]byte, size)
	_, err = file.ReadAt(content, 0)
	return content, func() {}, err
}
