"""All the code that knows another framework. A framework is imported only when it is used."""
