// Package manual tests the manual: it compiles the Go blocks of every page,
// loads the YAML blocks and follows the links.
package manual
