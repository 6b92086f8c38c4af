/**
 * Adapts the core and the Lucene part to a search engine. Each class named {@code Engine...}
 * implements one of their interfaces.
 *
 * <p>The two engines have most of their classes in common, under other package names. So the
 * sources in {@code adapter/} are written for OpenSearch, and dssm_plugin/sources.py renames their
 * imports for Elasticsearch. What really differs is in {@code opensearch/} and {@code
 * elasticsearch/}, in classes of the same names: {@code DssmPlugin} wires the parts together, and
 * {@code Dialect} holds the small differences. Each class named {@code Versioned...} differs
 * between an engine's major versions too.
 */
package org.dssm.adapter;
