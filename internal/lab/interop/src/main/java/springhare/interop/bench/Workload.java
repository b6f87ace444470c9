package springhare.interop.bench;

import java.util.ArrayList;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntFunction;
import java.util.function.ObjIntConsumer;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;

import org.springframework.amqp.core.AcknowledgeMode;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.DirectMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.api.ChannelAwareMessageListener;

/**
 * One job at Spring's fastest: a direct container that acks half a window at a time, and senders that each keep
 * their channel.
 */
final class Workload {

    private static final int IN_FLIGHT = 4096;

    private final Job job;
    private final ConnectionFactory connections;
    private final RabbitTemplate template;
    private final Bodies bodies;
    private final Meter meter;
    private final int messagesPerAck;
    private final Map<Channel, Long> latestTags = new ConcurrentHashMap<>();
    private AbstractMessageListenerContainer container;

    Workload(Job job, ConnectionFactory connections, RabbitTemplate template, Bodies bodies) {
        this.job = job;
        this.connections = connections;
        this.template = template;
        this.bodies = bodies;
        this.meter = new Meter(job);
        this.messagesPerAck = Math.max(job.prefetch() / 2, 1);
    }

    Job.Result run() throws Exception {
        connections.createConnection(); // shared, and opened before the clock starts
        var result = meter.measure(prepare());
        if (container != null) {
            Thread.sleep(100); // lets the last listener calls return
            for (var latest : latestTags.entrySet()) {
                if (latest.getValue() % messagesPerAck != 0) {
                    latest.getKey().basicAck(latest.getValue(), true);
                }
            }
            container.stop();
            container.destroy();
        }
        return result;
    }

    /** Does what is not timed, and returns what is. */
    private Meter.Work prepare() {
        return switch (job.kind()) {
            case "consume" -> job.defaults() ? this::listenAsBootDoes : this::listen;
            case "send" -> senders(true, (message, number) -> {
                await(send(message));
                meter.arrive(number);
            });
            case "async" -> () -> pipeline(true);
            case "stream" -> {
                listen();
                yield () -> pipeline(false);
            }
            case "relay" -> {
                listen();
                yield senders(true, (message, number) -> await(send(message)));
            }
            case "request" -> {
                serve();
                yield senders(false, (message, number) -> {
                    if (bodies.number(template.sendAndReceive("", job.queue(), message)) != number) {
                        throw new IllegalStateException("request " + number + " got another's reply");
                    }
                    meter.arrive(number);
                });
            }
            default -> throw new IllegalArgumentException("no workload " + job.kind());
        };
    }

    /** Acks by hand what setMessagesPerAck would, whose monitor can race the consumer and ack a tag twice. */
    private void listen() {
        var direct = new DirectMessageListenerContainer(connections);
        direct.setConsumersPerQueue(job.workers());
        direct.setAcknowledgeMode(AcknowledgeMode.MANUAL);
        direct.setMessageListener((ChannelAwareMessageListener) (message, channel) -> {
            long tag = message.getMessageProperties().getDeliveryTag();
            int number = bodies.number(message);
            latestTags.put(channel, tag);
            meter.arrive(number);
            if (tag % messagesPerAck == 0) {
                channel.basicAck(tag, true);
            }
        });
        start(direct);
    }

    /** Boot's defaults: a simple container with one consumer, which acks each message. */
    private void listenAsBootDoes() {
        var simple = new SimpleMessageListenerContainer(connections);
        simple.setMessageListener(message -> meter.arrive(bodies.number(message)));
        start(simple);
    }

    /** Acks a request once its reply is confirmed, as the Go clients do. The wait needs a thread for each worker. */
    private void serve() {
        var simple = new SimpleMessageListenerContainer(connections);
        simple.setConcurrentConsumers(job.workers());
        simple.setMessageListener((ChannelAwareMessageListener) (message, channel) -> {
            var request = message.getMessageProperties();
            var reply = new AMQP.BasicProperties.Builder().deliveryMode(2).contentType(request.getContentType())
                    .messageId(Bodies.newId()).correlationId(request.getCorrelationId()).build();
            channel.basicPublish("", request.getReplyTo(), reply, message.getBody());
            channel.waitForConfirmsOrDie();
        });
        start(simple);
    }

    private void start(AbstractMessageListenerContainer listener) {
        container = listener;
        container.setQueueNames(job.queue());
        container.setPrefetchCount(job.prefetch());
        container.afterPropertiesSet();
        container.start();
    }

    private CorrelationData send(Message message) {
        var confirm = new CorrelationData(message.getMessageProperties().getMessageId());
        template.send("", job.queue(), message, confirm);
        return confirm;
    }

    private static void await(CorrelationData confirm) {
        if (!confirm.getFuture().join().ack() || confirm.getReturned() != null) {
            throw new IllegalStateException("the broker did not take a message");
        }
    }

    private void pipeline(boolean arriveOnConfirm) {
        var source = bodies.source();
        var open = new CorrelationData[IN_FLIGHT];
        template.invoke(scoped -> {
            for (int i = 0; i < job.count() + IN_FLIGHT; i++) {
                if (i >= IN_FLIGHT) {
                    await(open[i % IN_FLIGHT]);
                    if (arriveOnConfirm) {
                        meter.arrive(i - IN_FLIGHT);
                    }
                }
                if (i < job.count()) {
                    open[i % IN_FLIGHT] = send(source.apply(i));
                }
            }
            return null;
        });
    }

    /** Returns the work of sharing out the job's messages among its senders. */
    private Meter.Work senders(boolean keepChannel, ObjIntConsumer<Message> send) {
        var taken = new AtomicInteger();
        var due = new Semaphore(0);
        var senders = new ArrayList<Callable<Object>>();
        for (int i = 0; i < job.senders(); i++) {
            IntFunction<Message> source = bodies.source();
            Runnable loop = () -> {
                for (int number; (number = take(taken, due)) < job.count();) {
                    send.accept(source.apply(number), number);
                }
            };
            senders.add(Executors.callable(!keepChannel ? loop : () -> template.invoke(scoped -> {
                loop.run();
                return null;
            })));
        }
        return () -> {
            var threads = Executors.newCachedThreadPool();
            var running = senders.stream().map(threads::submit).toList();
            threads.shutdown();
            if (job.rate() > 0) {
                pace(due);
            }
            for (Future<Object> sender : running) {
                sender.get();
            }
        };
    }

    private int take(AtomicInteger taken, Semaphore due) {
        if (job.rate() > 0) {
            due.acquireUninterruptibly();
            return taken.getAndIncrement();
        }
        int number = taken.getAndIncrement();
        if (number < job.count()) {
            meter.depart(number);
        }
        return number;
    }

    /** Releases the messages that are due each millisecond, whether or not a sender is free. */
    private void pace(Semaphore due) {
        long start = System.nanoTime();
        for (int number = 0; number < job.count(); number++) {
            long at = start + (long) (number / job.rate() * 1000) * 1_000_000;
            while (at - System.nanoTime() > 0) {
                LockSupport.parkNanos(at - System.nanoTime());
            }
            meter.depart(number);
            due.release();
        }
        due.release(job.senders());
    }
}
