package springhare.interop.peer;

public record Refund(long orderId, String reason) {
}
