package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/springhare/springhare/internal/lab/bench/job"
	"github.com/springhare/springhare/internal/lab/bench/peer"
	"github.com/springhare/springhare/internal/lab/bench/report"
)

const (
	quorum, classic = "quorum", "classic"
	kib, mib        = 1 << 10, 1 << 20
	small           = 256
	springClient    = "Spring"
)

// row is a piece of work and those who do it.
type row struct {
	name, section string
	queueType     string
	job           job.Job
	entrants      []entrant
	targets       []report.Target
	// roundTrip is added by a proxy.
	roundTrip time.Duration
	// halfLoad paces the job at half of what the bare loop sustains.
	halfLoad bool
	// cold measures a process from its launch, so Spring gets no warm-up.
	cold bool
	// weighed reports resident memory. For the warm JVM that is the most that any job so far has needed.
	weighed bool
	// title puts the row in the chart.
	title string
}

// entrant is a client, with its change to the row's job.
type entrant struct {
	name, client string
	role         report.Role
	change       func(*job.Job)
}

func (e entrant) with(name string, change func(*job.Job)) entrant {
	e.name, e.change = name, change
	return e
}

func (e entrant) changed(j job.Job) job.Job {
	if e.change != nil {
		e.change(&j)
	}
	return j
}

var (
	hare      = entrant{name: peer.Springhare, client: peer.Springhare, role: report.Subject}
	bare      = entrant{name: peer.Bare, client: peer.Bare, role: report.GoPeer}
	watermill = entrant{name: peer.Watermill, client: peer.Watermill, role: report.GoPeer}
	spring    = entrant{name: springClient, client: springClient, role: report.Spring}
	ceiling   = entrant{"no acks", peer.Bare, report.Ceiling, func(j *job.Job) { j.NoAck, j.Prefetch = true, 0 }}
	auto      = hare.with("Springhare, auto", func(j *job.Job) { j.Prefetch = 0 })

	everyone   = []entrant{hare, bare, watermill, spring}
	pipeliners = []entrant{hare, bare, spring}

	lessCPU  = report.Target{Metric: report.CPU, Against: report.GoPeer, Reach: 0.6, Aim: 0.5}
	noSlower = faster(0.95, 1)
	ahead    = report.Target{Metric: report.Rate, Against: report.Spring, Reach: 1}
)

func faster(reach, aim float64) report.Target {
	return report.Target{Metric: report.Rate, Against: report.GoPeer, Reach: reach, Aim: aim}
}

func consume(count, size, workers, prefetch int) job.Job {
	return job.Job{Kind: job.Consume, Count: count, Size: size, Workers: workers, Prefetch: prefetch}
}

func send(count, size, senders int) job.Job {
	return job.Job{Kind: job.Send, Count: count, Size: size, Senders: senders}
}

// allRows returns the rows in the order of the report.
func allRows(fullMatrix bool) []row {
	var rows []row
	add := func(section string, more []row) {
		for _, r := range more {
			r.section = section
			rows = append(rows, r)
		}
	}
	add("Springhare's defaults", defaults())
	add("Consuming", consuming())
	add("Sending", sending())
	add("End to end", endToEnd())
	add("Automatic prefetch", tuning())
	add("From launch", []row{{
		name: "launch", queueType: quorum, job: consume(20_000, small, 1, 250), entrants: everyone, cold: true,
		targets: []report.Target{
			{Metric: report.Resident, Against: report.Spring, Reach: 0.2},
			{Metric: report.Launch, Against: report.Spring, Reach: 1},
		},
	}})
	add("Bodies, queues and workers", matrix(fullMatrix))
	return rows
}

func on(queueType, name string, j job.Job, entrants []entrant, targets ...report.Target) row {
	return row{name: name + "/" + queueType, queueType: queueType, job: j, entrants: entrants, targets: append(targets, ahead)}
}

func onBoth(name string, j job.Job, entrants []entrant, targets ...report.Target) []row {
	return []row{on(quorum, name, j, entrants, targets...), on(classic, name, j, entrants, targets...)}
}

func charted(title string, rows ...row) []row {
	for i := range rows {
		rows[i].title = title + ", " + rows[i].queueType + " queue"
	}
	return rows
}

// defaults has Springhare with no settings, beside its peers both tuned and at their own defaults.
func defaults() []row {
	own := hare.with("Springhare, defaults", func(j *job.Job) { j.Prefetch = 0 })
	tuned := []entrant{own, bare.with("amqp091, tuned", nil), spring.with("Spring, tuned", nil)}
	boot := entrant{"Spring, defaults", springClient, report.AtDefaults, func(j *job.Job) { j.Defaults, j.Prefetch = true, 250 }}
	all := append(slices.Clone(tuned), boot,
		entrant{"amqp091, defaults", peer.Bare, report.Untuned, func(j *job.Job) { j.Prefetch = 0 }}, // no limit
		entrant{"watermill, defaults", peer.Watermill, report.Untuned, func(j *job.Job) { j.Prefetch, j.Count = 1, j.Count/40+1 }})
	against := func(role report.Role, reach, aim float64) report.Target {
		return report.Target{Metric: report.Rate, Against: role, Reach: reach, Aim: aim}
	}
	work := func(queueType, name string, j job.Job, entrants []entrant, targets ...report.Target) row {
		return row{name: "defaults/" + name + "/" + queueType, queueType: queueType, job: j, entrants: entrants, targets: targets}
	}

	backlog := consume(80_000, small, 1, 250)
	rows := charted("Consuming",
		work(quorum, "256B", backlog, all, faster(1.8, 2.2), against(report.AtDefaults, 1.8, 2.2), against(report.Spring, 1.05, 1.2)),
		work(classic, "256B", backlog, all, against(report.Spring, 1.05, 1.2)))
	lean := report.Target{Metric: report.Resident, Against: report.Spring, Reach: 0.2}
	for _, r := range []row{
		work(quorum, "64KiB", consume(6000, 64*kib, 1, 250), tuned, against(report.Spring, 0.9, 1.2), lean),
		work(classic, "1MiB", consume(400, mib, 1, 32), tuned, against(report.Spring, 0.9, 1.2), lean),
	} {
		r.weighed = true
		rows = append(rows, r)
	}
	for _, r := range []row{
		work(quorum, "json/1KiB", consume(60_000, kib, 1, 250), tuned, against(report.Spring, 1, 1.5)),
		work(classic, "json/64KiB", consume(2500, 64*kib, 1, 250), tuned, against(report.Spring, 1, 1.5)),
	} {
		r.job.Typed = true
		rows = append(rows, r)
	}
	return rows
}

func consuming() []row {
	backlog, entrants := consume(50_000, small, 1, 250), []entrant{hare, bare, watermill, spring, ceiling}
	nearCeiling := report.Target{Metric: report.Rate, Against: report.Ceiling, Reach: 0.85, Aim: 0.95}
	rows := []row{
		on(quorum, "consume/250", backlog, entrants, faster(1.7, 2), lessCPU),
		on(classic, "consume/250", backlog, entrants, faster(1.35, 0), lessCPU),
	}
	wide := []entrant{auto, bare.with("amqp091, prefetch 2000", nil), ceiling}
	rows = append(rows, onBoth("consume/auto", consume(80_000, small, 1, 2000), wide, nearCeiling, lessCPU)...)
	rows = append(rows, onBoth("consume/1", consume(2500, small, 1, 1), everyone, noSlower)...)
	return append(rows,
		on(quorum, "consume/64KiB", consume(2000, 64*kib, 1, 250), everyone, noSlower),
		on(classic, "consume/1MiB", consume(250, mib, 1, 32), everyone, noSlower))
}

func sending() []row {
	rows := charted("Confirmed sends, 64 at a time", onBoth("send/64", send(30_000, small, 64), everyone, faster(1.2, 1.5), lessCPU)...)
	rows = append(rows, onBoth("send/async", job.Job{Kind: job.Async, Count: 50_000, Size: small}, pipeliners)...)
	rows = append(rows, onBoth("send/lone", send(2000, small, 1), everyone, noSlower)...)
	return append(rows,
		on(classic, "send/64KiB", send(3000, 64*kib, 16), everyone, noSlower),
		on(quorum, "send/1MiB", send(150, mib, 16), everyone, noSlower))
}

func endToEnd() []row {
	// Spring's own batches return before their confirm, so it sends singly like the bare loop.
	batching := hare.with("Springhare, batches of 100", func(j *job.Job) { j.BatchSize, j.Count = 100, 8*j.Count })
	stream := job.Job{Kind: job.Stream, Count: 30_000, Size: small, Workers: 1, Prefetch: 250}
	rows := onBoth("batches", stream, []entrant{batching, bare, spring}, faster(5, 10))

	relay := job.Job{Kind: job.Relay, Count: 12_000, Size: small, Senders: 64, Workers: 1, Prefetch: 250}
	for _, r := range onBoth("latency", relay, everyone) {
		r.halfLoad, r.targets = true, []report.Target{{Metric: report.P99, Against: report.GoPeer, Reach: 1.05, Aim: 1}}
		rows = append(rows, r)
	}

	requests := func(count, callers int) row {
		j := job.Job{Kind: job.Request, Count: count, Size: small, Senders: callers, Workers: callers, Prefetch: 4}
		return on(classic, fmt.Sprint("request/", callers), j, pipeliners)
	}
	return append(rows, requests(12_000, 64), requests(2000, 1)) // the longer first, as it warms up Spring
}

func tuning() []row {
	against := func(name string, j job.Job, roundTrip time.Duration, prefetches ...int) row {
		entrants := []entrant{auto}
		for _, prefetch := range prefetches {
			entrants = append(entrants, entrant{
				fmt.Sprint("Springhare, prefetch ", prefetch), peer.Springhare, report.Fixed, func(j *job.Job) { j.Prefetch = prefetch },
			})
		}
		r := on(quorum, name, j, entrants, report.Target{Metric: report.Rate, Against: report.Fixed, Reach: 0.85, Aim: 0.95})
		r.roundTrip = roundTrip
		return r
	}
	return []row{
		against("auto/empty", consume(80_000, small, 1, 0), 0, 250, 2000, 16_000),
		against("auto/20ms", consume(80_000, small, 1, 0), 20*time.Millisecond, 1000, 4000, 16_000),
		against("auto/uneven", job.Job{Kind: job.Share, Count: 1200, Size: small, Workers: 1}, 0, 1, 4, 32),
	}
}

// crossSection touches every value of every dimension of the matrix.
const crossSection = `
	matrix/consume/64B/json/256/classic
	matrix/consume/1KiB/raw/16/quorum
	matrix/consume/64KiB/json/16/classic
	matrix/send/1KiB/json/256/quorum
	matrix/send/1MiB/raw/1/classic
`

func matrix(full bool) []row {
	var rows []row
	for _, body := range []struct{ size, count int }{{64, 30_000}, {kib, 20_000}, {64 * kib, 1000}, {mib, 150}} {
		for _, format := range []string{"raw", "json"} {
			for _, workers := range []int{1, 16, 256} {
				// The window is 256 messages, or more where many workers would starve on small bodies.
				prefetch, sends := 256/workers, body.count
				if body.size <= kib {
					prefetch = max(prefetch, 16)
				}
				if workers == 1 {
					sends = min(sends, 2000)
				}
				for _, j := range []job.Job{consume(body.count, body.size, workers, prefetch), send(sends, body.size, workers)} {
					j.Typed = format == "json"
					size := strings.NewReplacer(".0", "", " ", "").Replace(humanize.IBytes(uint64(body.size)))
					for _, r := range onBoth(fmt.Sprintf("matrix/%s/%s/%s/%d", j.Kind, size, format, workers), j, everyone) {
						if full || strings.Contains(crossSection, r.name) {
							rows = append(rows, r)
						}
					}
				}
			}
		}
	}
	return rows
}
