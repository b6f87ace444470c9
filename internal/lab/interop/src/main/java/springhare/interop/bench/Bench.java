package springhare.interop.bench;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;

import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.builder.SpringApplicationBuilder;

import tools.jackson.databind.json.JsonMapper;

/** The benchmark's Spring peer. It answers each line of standard input, a job, with a result. */
@SpringBootApplication(proxyBeanMethods = false)
public class Bench {

    public static void main(String[] args) throws Exception {
        var results = System.out;
        System.setOut(System.err);
        var application = new SpringApplicationBuilder(Bench.class).lazyInitialization(true).properties(
                "spring.main.banner-mode=off",
                "logging.level.root=error",
                "spring.rabbitmq.publisher-confirm-type=correlated",
                "spring.rabbitmq.publisher-returns=true",
                "spring.rabbitmq.cache.channel.size=512",
                "spring.rabbitmq.dynamic=false",
                "spring.rabbitmq.template.mandatory=true",
                "spring.rabbitmq.template.reply-timeout=30s");
        try (var context = application.run(args)) {
            var json = context.getBean(JsonMapper.class);
            var connections = context.getBean(ConnectionFactory.class);
            var template = context.getBean(RabbitTemplate.class);
            template.setUsePublisherConnection(true);
            var jobs = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line; (line = jobs.readLine()) != null;) {
                var job = json.readValue(line, Job.class);
                results.println(json.writeValueAsString(new Workload(job, connections, template, new Bodies(job, json)).run()));
            }
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1); // threads of the failed job may still be waiting
        }
    }
}
