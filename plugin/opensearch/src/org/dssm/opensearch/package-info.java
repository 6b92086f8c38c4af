/**
 * Adapts the core and the Lucene part to OpenSearch. {@code DssmPlugin} wires it together.
 *
 * <p>Each class named {@code OpenSearch...} implements one of their interfaces. Each class named
 * {@code Versioned...} differs between OpenSearch 2 and 3, and is in {@code src-2} and {@code
 * src-3}.
 */
package org.dssm.opensearch;
