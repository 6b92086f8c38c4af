package org.dssm.plugin;

import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.dssm.model.Mix;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.common.io.stream.Writeable;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.QueryBuilder;

/**
 * All that the shards of some indexes need to rerank one search. Only hits with no stored vector
 * need its model loaded there.
 */
record Scoring(
    List<String> indexes,
    String model,
    String field,
    List<String> sourceFields,
    float[] query,
    Mix mix,
    float neutral,
    QueryBuilder pin,
    QueryBuilder bury)
    implements Writeable {

  /** For an index with no model: every score is multiplied by {@code scale}. */
  static Scoring constant(List<String> indexes, float scale) {
    return new Scoring(
        indexes, "none", "", List.of(), new float[0], new Mix(0, scale), 0, null, null);
  }

  /** The one for {@code index}; if an alias has moved since the search began, the first. */
  static Scoring of(String index, List<Scoring> scorings) {
    return scorings.stream()
        .filter(scoring -> scoring.indexes.contains(index))
        .findFirst()
        .orElse(scorings.get(0));
  }

  float neutralFactor() {
    return mix.factor(neutral);
  }

  Scoring scaledTo(float neutralFactor) {
    return new Scoring(
        indexes,
        model,
        field,
        sourceFields,
        query,
        new Mix(mix.weight(), neutralFactor / neutralFactor()),
        neutral,
        pin,
        bury);
  }

  static Scoring read(StreamInput in) throws IOException {
    return new Scoring(
        in.readStringList(),
        in.readString(),
        in.readString(),
        in.readStringList(),
        in.readFloatArray(),
        new Mix(in.readFloat(), in.readFloat()),
        in.readFloat(),
        in.readOptionalNamedWriteable(QueryBuilder.class),
        in.readOptionalNamedWriteable(QueryBuilder.class));
  }

  @Override
  public void writeTo(StreamOutput out) throws IOException {
    out.writeStringCollection(indexes);
    out.writeString(model);
    out.writeString(field);
    out.writeStringCollection(sourceFields);
    out.writeFloatArray(query);
    out.writeFloat(mix.weight());
    out.writeFloat(mix.scale());
    out.writeFloat(neutral);
    out.writeOptionalNamedWriteable(pin);
    out.writeOptionalNamedWriteable(bury);
  }

  /** What slow logs and task lists show. */
  static void describe(XContentBuilder builder, String name, List<Scoring> scorings)
      throws IOException {
    builder
        .startObject(name)
        .field("models", scorings.stream().map(Scoring::model).toList())
        .endObject();
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Scoring that
        && parts().equals(that.parts())
        && Arrays.equals(query, that.query);
  }

  @Override
  public int hashCode() {
    return Objects.hash(parts(), Arrays.hashCode(query));
  }

  private List<Object> parts() {
    return Arrays.asList(indexes, model, field, mix, neutral, pin, bury);
  }
}
