package springhare.interop.bench;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.stream.IntStream;

import com.sun.management.OperatingSystemMXBean;

/** Checks that each message of a job arrives exactly once, and measures what that costs this process. */
final class Meter {

    interface Work {
        void run() throws Exception;
    }

    private static final OperatingSystemMXBean SYSTEM = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    private static final List<MemoryPoolMXBean> HEAP =
            ManagementFactory.getMemoryPoolMXBeans().stream().filter(pool -> pool.getType() == MemoryType.HEAP).toList();

    private final Job job;
    private final AtomicIntegerArray seen;
    private final AtomicLongArray latencies;
    private final AtomicInteger count = new AtomicInteger();
    private final CompletableFuture<Void> done = new CompletableFuture<>();
    private volatile long firstAt;

    Meter(Job job) {
        this.job = job;
        seen = new AtomicIntegerArray(job.count());
        latencies = new AtomicLongArray(job.senders() > 0 ? job.count() : 0);
    }

    void depart(int number) {
        latencies.set(number, -System.nanoTime());
    }

    void arrive(int number) {
        if (latencies.length() > 0) {
            latencies.addAndGet(number, System.nanoTime());
        }
        if (seen.getAndSet(number, 1) != 0) {
            done.completeExceptionally(new IllegalStateException("message " + number + " came twice"));
            return;
        }
        int arrived = count.incrementAndGet();
        if (arrived == 1) {
            firstAt = ChronoUnit.NANOS.between(Instant.EPOCH, Instant.now());
        }
        if (arrived == job.count()) {
            done.complete(null);
        }
    }

    /** Measures from the start of the work until the last arrival. */
    Job.Result measure(Work work) throws Exception {
        HEAP.forEach(MemoryPoolMXBean::resetPeakUsage);
        long cpu = SYSTEM.getProcessCpuTime();
        long start = System.nanoTime();
        work.run();
        done.get(5, TimeUnit.MINUTES);
        long elapsed = System.nanoTime() - start;
        cpu = SYSTEM.getProcessCpuTime() - cpu;

        long peakHeap = HEAP.stream().mapToLong(pool -> pool.getPeakUsage().getUsed()).sum();
        long[] sorted = IntStream.range(0, latencies.length()).mapToLong(latencies::get).sorted().toArray();
        return new Job.Result(count.get(), elapsed, cpu, peakHeap, peakResident(), percentile(sorted, 50), percentile(sorted, 99), firstAt);
    }

    private static long percentile(long[] sorted, long percent) {
        return sorted.length == 0 ? 0 : sorted[(int) (sorted.length * percent / 100)];
    }

    /** Is 0 outside Linux. */
    private static long peakResident() throws IOException {
        var status = Path.of("/proc/self/status");
        if (!Files.exists(status)) {
            return 0;
        }
        return Files.readAllLines(status).stream()
                .filter(line -> line.startsWith("VmHWM:"))
                .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")) * 1024)
                .sum();
    }
}
