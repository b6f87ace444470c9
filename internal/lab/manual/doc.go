// Package manual tests the manual: it compiles the Go blocks of every page,
// loads the YAML blocks, follows the links and runs the tutorial.
package manual
