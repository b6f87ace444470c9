//go:build faults

package faults_test

const fullRun = true
