package org.dssm.adapter;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.dssm.core.model.Curve;
import org.dssm.core.model.EncodedQuery;
import org.dssm.core.model.NumericField;
import org.dssm.core.model.ScoringRule;
import org.dssm.core.search.Additions;
import org.dssm.core.search.Scoring;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.common.io.stream.Writeable;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.QueryBuilder;

/**
 * Sends scorings and additions to the shards. Any change here needs a new {@code
 * NodeServices.FORMAT}.
 */
final class ScoringWire {
  private ScoringWire() {}

  static List<Scoring> read(StreamInput in) throws IOException {
    return readList(in, ScoringWire::readOne);
  }

  static void write(StreamOutput out, List<Scoring> scorings) throws IOException {
    out.writeCollection(scorings, ScoringWire::writeOne);
  }

  /** Writes what slow logs and task lists show. */
  static void describe(XContentBuilder builder, String name, List<Scoring> scorings)
      throws IOException {
    List<String> models = scorings.stream().map(scoring -> scoring.vectors().model()).toList();
    builder.startObject(name).field("models", models).endObject();
  }

  static Additions readAdditions(StreamInput in) throws IOException {
    return new Additions(
        readVectors(in),
        readQuery(in),
        in.readBoolean()
            ? new Additions.Spelling(in.readString(), List.of(in.readStringArray()))
            : null);
  }

  static void writeAdditions(StreamOutput out, Additions additions) throws IOException {
    writeVectors(out, additions.vectors());
    writeQuery(out, additions.query());
    out.writeBoolean(additions.spelling() != null);
    if (additions.spelling() != null) {
      out.writeString(additions.spelling().text());
      out.writeStringCollection(additions.spelling().fields());
    }
  }

  private static <T> List<T> readList(StreamInput in, Writeable.Reader<T> reader)
      throws IOException {
    List<T> list = new ArrayList<>();
    for (int left = in.readVInt(); left > 0; left--) {
      list.add(reader.read(in));
    }
    return list;
  }

  private static Scoring readOne(StreamInput in) throws IOException {
    return new Scoring(
        List.of(in.readStringArray()),
        readVectors(in),
        readQuery(in),
        readRule(in),
        new Curve(in.readFloat(), in.readDouble(), in.readDouble()),
        in.readFloat(),
        EngineFilter.of(in.readOptionalNamedWriteable(QueryBuilder.class)),
        EngineFilter.of(in.readOptionalNamedWriteable(QueryBuilder.class)));
  }

  private static void writeOne(StreamOutput out, Scoring scoring) throws IOException {
    out.writeStringCollection(scoring.indexes());
    writeVectors(out, scoring.vectors());
    writeQuery(out, scoring.query());
    writeRule(out, scoring.rule());
    out.writeFloat(scoring.curve().weight());
    out.writeDouble(scoring.curve().gamma());
    out.writeDouble(scoring.curve().scale());
    out.writeFloat(scoring.neutral());
    out.writeOptionalNamedWriteable(EngineFilter.queryOf(scoring.pin()));
    out.writeOptionalNamedWriteable(EngineFilter.queryOf(scoring.bury()));
  }

  private static Scoring.Vectors readVectors(StreamInput in) throws IOException {
    return new Scoring.Vectors(in.readString(), in.readString(), List.of(in.readStringArray()));
  }

  private static void writeVectors(StreamOutput out, Scoring.Vectors vectors) throws IOException {
    out.writeString(vectors.model());
    out.writeString(vectors.field());
    out.writeStringCollection(vectors.sourceFields());
  }

  private static EncodedQuery readQuery(StreamInput in) throws IOException {
    return new EncodedQuery(
        in.readFloatArray(),
        in.readVIntArray(),
        in.readInt(),
        readList(in, each -> new EncodedQuery.Clicked(each.readString(), each.readFloat())),
        in.readFloat(),
        in.readFloat());
  }

  private static void writeQuery(StreamOutput out, EncodedQuery query) throws IOException {
    out.writeFloatArray(query.vector());
    out.writeVIntArray(query.probes());
    out.writeInt(query.titleKey());
    out.writeCollection(
        query.clicked(),
        (each, clicked) -> {
          each.writeString(clicked.id());
          each.writeFloat(clicked.signal());
        });
    out.writeFloat(query.minCosine());
    out.writeFloat(query.baseScore());
  }

  private static ScoringRule readRule(StreamInput in) throws IOException {
    return new ScoringRule(
        in.readFloat(),
        in.readFloat(),
        in.readFloat(),
        in.readFloat(),
        in.readFloat(),
        readList(in, ScoringWire::readField),
        in.readFloat());
  }

  private static void writeRule(StreamOutput out, ScoringRule rule) throws IOException {
    out.writeFloat(rule.cosine());
    out.writeFloat(rule.coverage());
    out.writeFloat(rule.clicks());
    out.writeFloat(rule.popularity());
    out.writeFloat(rule.exact());
    out.writeCollection(rule.numeric(), ScoringWire::writeField);
    out.writeFloat(rule.neutralCoverage());
  }

  private static NumericField readField(StreamInput in) throws IOException {
    return new NumericField(
        in.readString(), in.readFloat(), in.readDouble(), in.readDouble(), in.readFloat());
  }

  private static void writeField(StreamOutput out, NumericField field) throws IOException {
    out.writeString(field.name());
    out.writeFloat(field.coefficient());
    out.writeDouble(field.worst());
    out.writeDouble(field.best());
    out.writeFloat(field.neutral());
  }
}
