package springhare.interop.peer;

import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** A payload as the test names it: the one field that is set tells its Java type. */
record Body(String text, byte[] bytes, Order order, Refund refund, List<Order> list, Map<String, Order> map) {

    /** Fails on elements that Spring left as maps. */
    static Body of(Object payload) {
        return new Body(
                payload instanceof String text ? text : null,
                payload instanceof byte[] bytes ? bytes : null,
                payload instanceof Order order ? order : null,
                payload instanceof Refund refund ? refund : null,
                payload instanceof List<?> list ? list.stream().map(Order.class::cast).toList() : null,
                payload instanceof Map<?, ?> map ? orders(map) : null);
    }

    private static Map<String, Order> orders(Map<?, ?> map) {
        return map.entrySet().stream().collect(Collectors.toMap(e -> (String) e.getKey(), e -> (Order) e.getValue()));
    }

    Object payload() {
        return Stream.of(text, bytes, order, refund, list, map).filter(Objects::nonNull).findFirst().orElseThrow();
    }
}
