/* A library with nothing in it that matters. */
int inner;
