package org.dssm.opensearch;

import java.io.IOException;
import java.util.List;
import org.dssm.core.model.ScoringRule;
import org.dssm.core.search.Scoring;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.QueryBuilder;

/** Sends scorings to the shards. Any change here needs a new {@code NodeServices.FORMAT}. */
final class ScoringWire {
  private ScoringWire() {}

  static List<Scoring> read(StreamInput in) throws IOException {
    return in.readList(ScoringWire::readOne);
  }

  static void write(StreamOutput out, List<Scoring> scorings) throws IOException {
    out.writeCollection(scorings, ScoringWire::writeOne);
  }

  /** Writes what slow logs and task lists show. */
  static void describe(XContentBuilder builder, String name, List<Scoring> scorings)
      throws IOException {
    List<String> models = scorings.stream().map(Scoring::model).toList();
    builder.startObject(name).field("models", models).endObject();
  }

  private static Scoring readOne(StreamInput in) throws IOException {
    return new Scoring(
        in.readStringList(),
        in.readString(),
        in.readString(),
        in.readStringList(),
        in.readFloatArray(),
        new ScoringRule(in.readFloat(), in.readFloat()),
        in.readFloat(),
        OpenSearchFilter.of(in.readOptionalNamedWriteable(QueryBuilder.class)),
        OpenSearchFilter.of(in.readOptionalNamedWriteable(QueryBuilder.class)));
  }

  private static void writeOne(StreamOutput out, Scoring scoring) throws IOException {
    out.writeStringCollection(scoring.indexes());
    out.writeString(scoring.model());
    out.writeString(scoring.field());
    out.writeStringCollection(scoring.sourceFields());
    out.writeFloatArray(scoring.query());
    out.writeFloat(scoring.rule().weight());
    out.writeFloat(scoring.rule().scale());
    out.writeFloat(scoring.neutral());
    out.writeOptionalNamedWriteable(OpenSearchFilter.queryOf(scoring.pin()));
    out.writeOptionalNamedWriteable(OpenSearchFilter.queryOf(scoring.bury()));
  }
}
