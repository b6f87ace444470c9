package springhare.interop.bench;

import com.fasterxml.jackson.annotation.JsonIgnoreProperties;

/** One run, as package job of internal/lab/bench describes it. */
@JsonIgnoreProperties(ignoreUnknown = true)
record Job(String kind, String queue, int count, int size, boolean typed, int senders, int workers, int prefetch, double rate,
        boolean defaults) {

    /** What the process measured of itself. Times are in nanoseconds. */
    record Result(int count, long elapsed, long cpu, long peakHeap, long resident, long p50, long p99, long firstAt) {}
}
