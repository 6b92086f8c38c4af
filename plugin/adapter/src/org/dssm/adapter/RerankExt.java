package org.dssm.adapter;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.dssm.core.deployment.RerankOptions;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.search.SearchExtBuilder;
import org.opensearch.search.builder.SearchSourceBuilder;

/**
 * {@code ext.dssm}: a request's own options; in a response, its experiment and arm, and whether it
 * was rescued.
 */
final class RerankExt extends Bases.OfExt {
  static final String NAME = "dssm";

  /**
   * Marks the second try of a search. A search pipeline may write the request out, and read it
   * again.
   */
  private static final String RESCUING = "rescuing";

  private final Map<String, Object> written;

  /** Null until they are first asked for. */
  private RerankOptions options;

  RerankExt(Map<String, Object> written) {
    this.written = new TreeMap<>(written);
  }

  static RerankOptions optionsOf(SearchSourceBuilder source) {
    RerankExt ours = among(source.ext());
    return ours == null ? RerankOptions.NONE : ours.options();
  }

  static boolean isRescue(SearchSourceBuilder source) {
    RerankExt ours = among(source.ext());
    return ours != null && ours.written.containsKey(RESCUING);
  }

  /** The source gets a list of its own, so one that it was copied from doesn't change. */
  static void markAsRescue(SearchSourceBuilder source) {
    List<SearchExtBuilder> ext = new ArrayList<>(source.ext());
    note(ext, Map.of(RESCUING, true));
    source.ext(ext);
  }

  /** Replaces {@code dssm}, in a list of ext, by one that also says these things. */
  static void note(List<SearchExtBuilder> ext, Map<String, Object> facts) {
    RerankExt earlier = among(ext);
    RerankExt merged = new RerankExt(facts);
    if (earlier != null) {
      merged.written.putAll(earlier.written);
      ext.remove(earlier);
    }
    ext.add(merged);
  }

  private static RerankExt among(List<SearchExtBuilder> ext) {
    for (SearchExtBuilder one : ext) {
      if (one instanceof RerankExt ours) {
        return ours;
      }
    }
    return null;
  }

  private RerankOptions options() {
    if (options == null) {
      Map<String, Object> asked = new TreeMap<>(written);
      asked.remove(RESCUING);
      options = RerankOptions.ofRequest(asked);
    }
    return options;
  }

  static RerankExt parse(XContentParser parser) throws IOException {
    if (parser.currentToken() != XContentParser.Token.START_OBJECT) {
      throw new IllegalArgumentException(
          "[ext.dssm] must be an object, such as {\"enabled\": false}");
    }
    RerankExt ext = new RerankExt(parser.map());
    ext.options(); // A wrong one is the caller's error, and is reported as such.
    return ext;
  }

  static RerankExt read(StreamInput in) throws IOException {
    return new RerankExt(Dialect.readMap(in));
  }

  @Override
  public void writeTo(StreamOutput out) throws IOException {
    Dialect.writeMap(out, written);
  }

  @Override
  public XContentBuilder toXContent(XContentBuilder builder, Params params) throws IOException {
    return builder.field(NAME, written);
  }

  @Override
  public String getWriteableName() {
    return NAME;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof RerankExt ext && written.equals(ext.written);
  }

  @Override
  public int hashCode() {
    return written.hashCode();
  }
}
