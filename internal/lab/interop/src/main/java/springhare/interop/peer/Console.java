package springhare.interop.peer;

import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.function.Function;

import org.springframework.core.NestedExceptionUtils;
import tools.jackson.databind.json.JsonMapper;

/** Talks to the test in lines of JSON on the standard streams, which keeps the broker out of it. */
final class Console {

    private static final JsonMapper JSON = new JsonMapper();
    private static final PrintStream OUT = new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);

    private record Line(Answer answer, Listeners.Sighting sighting) {
    }

    private record Answer(Body reply, String error) {
    }

    private Console() {
    }

    /** Sends the log to standard error. */
    static void takeStandardOutput() {
        System.setOut(System.err);
    }

    /** Answers once to say that the service is up, and then once for each command. */
    static void serve(Function<Commands.Command, Body> run) throws IOException {
        answer(null, null);
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null;) {
            try {
                answer(run.apply(JSON.readValue(line, Commands.Command.class)), null);
            } catch (RuntimeException e) {
                answer(null, NestedExceptionUtils.getMostSpecificCause(e).toString());
            }
        }
    }

    static void report(Listeners.Sighting sighting) {
        OUT.println(JSON.writeValueAsString(new Line(null, sighting)));
    }

    private static void answer(Body reply, String error) {
        OUT.println(JSON.writeValueAsString(new Line(new Answer(reply, error), null)));
    }
}
