// Package interop tests Springhare against the Spring Boot service in this
// folder. Both read the same application.yml.
//
// The tests have the build tag interop, and need Java 17 and Maven. Run them
// with make interop.
package interop
