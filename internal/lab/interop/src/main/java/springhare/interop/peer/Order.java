package springhare.interop.peer;

import java.io.Serializable;
import java.time.Instant;
import java.util.List;

public record Order(long id, String customer, List<String> items, Instant placed) implements Serializable {
}
