package org.dssm.opensearch;

import java.io.IOException;
import java.util.Map;
import java.util.TreeMap;
import org.dssm.core.deployment.RerankOptions;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.core.xcontent.XContentParser;
import org.opensearch.search.SearchExtBuilder;
import org.opensearch.search.builder.SearchSourceBuilder;

/** {@code ext.dssm}: a request's own options; in a response, its experiment and arm. */
final class RerankExt extends SearchExtBuilder {
  static final String NAME = "dssm";

  private final Map<String, Object> written;

  RerankExt(Map<String, Object> written) {
    this.written = new TreeMap<>(written);
  }

  static RerankOptions optionsOf(SearchSourceBuilder source) {
    for (SearchExtBuilder ext : source.ext()) {
      if (ext instanceof RerankExt ours) {
        return ours.options();
      }
    }
    return RerankOptions.NONE;
  }

  private RerankOptions options() {
    return RerankOptions.ofRequest(written);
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
    return new RerankExt(in.readMap());
  }

  @Override
  public void writeTo(StreamOutput out) throws IOException {
    out.writeMapWithConsistentOrder(written);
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
