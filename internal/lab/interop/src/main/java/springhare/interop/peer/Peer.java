package springhare.interop.peer;

import java.io.IOException;
import java.util.Map;

import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.rabbit.config.ContainerCustomizer;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.rabbit.retry.MessageRecoverer;
import org.springframework.amqp.rabbit.retry.RepublishMessageRecoverer;
import org.springframework.amqp.support.converter.ContentTypeDelegatingMessageConverter;
import org.springframework.amqp.support.converter.DefaultJacksonJavaTypeMapper;
import org.springframework.amqp.support.converter.JacksonJsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.amqp.support.converter.SimpleMessageConverter;
import org.springframework.amqp.support.postprocessor.DelegatingDecompressingPostProcessor;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.rabbitmq.autoconfigure.RabbitTemplateCustomizer;
import org.springframework.context.annotation.Bean;
import org.springframework.expression.common.LiteralExpression;
import org.springframework.expression.spel.standard.SpelExpressionParser;

/** The Spring service that Springhare is tested against. It scans this package only. */
@SpringBootApplication
public class Peer {

    private final MessagePostProcessor decompressor = new DelegatingDecompressingPostProcessor();

    /** Runs until standard input ends, so that the service cannot outlive its test. */
    public static void main(String[] args) throws IOException {
        Console.takeStandardOutput();
        try (var context = SpringApplication.run(Peer.class, args)) {
            Console.serve(context.getBean(Commands.class)::run);
        }
    }

    @Bean
    MessageConverter messageConverter() {
        return converter("UTF-8");
    }

    /** JSON for that content type, and Boot's default for any other. An Order goes by an alias, a Refund by its class name. */
    static MessageConverter converter(String charset) {
        var types = new DefaultJacksonJavaTypeMapper();
        types.setIdClassMapping(Map.of("order", Order.class));
        types.setTrustedPackages(Peer.class.getPackageName());
        var json = new JacksonJsonMessageConverter();
        json.setJavaTypeMapper(types);
        json.setDefaultCharset(charset);

        var simple = new SimpleMessageConverter();
        simple.setDefaultCharset(charset);
        var byContentType = new ContentTypeDelegatingMessageConverter(simple);
        byContentType.addDelegate("application/json", json);
        return byContentType;
    }

    @Bean
    ContainerCustomizer<SimpleMessageListenerContainer> containers() {
        return container -> {
            container.setAfterReceivePostProcessors(decompressor);
            if ("without-retry".equals(container.getListenerId())) {
                container.setAdviceChain();
            }
        };
    }

    @Bean
    RabbitTemplateCustomizer decompressReplies() {
        return template -> template.setAfterReceivePostProcessors(decompressor);
    }

    /** Parks a message where Springhare would. */
    @Bean
    MessageRecoverer recoverer(RabbitTemplate template) {
        var parkingQueue = new SpelExpressionParser().parseExpression("messageProperties.consumerQueue + '.dlq'");
        return new RepublishMessageRecoverer(template, new LiteralExpression(""), parkingQueue).includeStackTrace(true);
    }
}
