import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;
import org.dssm.core.Json;
import org.dssm.core.model.FieldText;
import org.dssm.core.model.Model;
import org.opensearch.common.xcontent.XContentHelper;
import org.opensearch.common.xcontent.json.JsonXContent;

/**
 * Times the plugin's maths. It reads queries and documents, each as a list to warm up on and a list
 * to time.
 */
final class Encode {
  private static volatile float[] last;

  public static void main(String[] arguments) throws Exception {
    Path bundle = Path.of(arguments[0]);
    Json inputs = parse(new String(System.in.readAllBytes(), StandardCharsets.UTF_8));
    long before = heap();
    Model model =
        new Model(
            parse(Files.readString(bundle.resolve("manifest.json"))),
            parse(Files.readString(bundle.resolve("alphabet.json"))),
            name -> read(bundle.resolve(name)));
    long heap = heap() - before;
    double query = seconds(inputs.get("queries"), words -> model.encodeQuery(words.string()));
    double document =
        seconds(
            inputs.get("documents"),
            source ->
                model.encodeDocument(FieldText.of((Map<?, ?>) source.value(), model.fields())));
    System.out.printf(
        Locale.ROOT, "{\"heap\": %d, \"query\": %e, \"document\": %e}%n", heap, query, document);
  }

  private static double seconds(Json lists, Function<Json, float[]> encode) {
    List<Json> warming = lists.items().get(0).items();
    List<Json> timed = lists.items().get(1).items();
    for (long end = System.nanoTime() + 3_000_000_000L; System.nanoTime() < end; ) {
      warming.forEach(item -> last = encode.apply(item));
    }
    long start = System.nanoTime();
    timed.forEach(item -> last = encode.apply(item));
    return (System.nanoTime() - start) / 1e9 / timed.size();
  }

  private static long heap() {
    System.gc();
    return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
  }

  private static byte[] read(Path file) {
    try {
      return Files.readAllBytes(file);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static Json parse(String json) {
    return new Json("", XContentHelper.convertToMap(JsonXContent.jsonXContent, json, false));
  }
}
