"""The shop of fastapi_shop.py on Django, with its ORM and its pool of connections."""

import gc
import os
import threading

import django
import requests
from common import POOL_SIZE, REINDEX_SECONDS, tax_table
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection, models
from django.db.utils import load_backend
from django.http import JsonResponse
from django.urls import path

DATABASE = {
    "ENGINE": "django.db.backends.postgresql",
    "HOST": "127.0.0.1",
    "PORT": os.environ["SHOP_DATABASE_PORT"],
    "NAME": "postgres",
    "USER": "postgres",
    "OPTIONS": {"pool": {"min_size": POOL_SIZE, "max_size": POOL_SIZE}},
}
SHIPPING = os.environ["SHOP_SHIPPING_URL"]

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], DATABASES={"default": DATABASE})
django.setup()
shipping = requests.Session()
shipping.trust_env = False

# With --preload, the workers then need not import the database's driver.
load_backend(DATABASE["ENGINE"])


class Product(models.Model):
    price = models.IntegerField()

    class Meta:
        app_label, db_table = "shop", "products"


class Item(models.Model):
    order_id = models.IntegerField()
    product = models.ForeignKey(Product, models.CASCADE, db_column="product")

    class Meta:
        app_label, db_table = "shop", "items"


def show_order(request, order):
    with connection.cursor() as cursor:  # pool
        cursor.execute("SELECT pg_sleep(delay) FROM orders WHERE id = %s", [order])  # slow-query
    total = 0
    for item in Item.objects.filter(order_id=order):
        total += item.product.price  # n+1
    postage = shipping.get(f"{SHIPPING}/postage/{order}").json()  # upstream
    return JsonResponse({"total": total * tax_table()[0] + postage})


def show_tax(request, region):
    return JsonResponse({"rate": tax_table()[region % 2]})


def reindex_part():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_sleep(%s)", [REINDEX_SECONDS])
    connection.close()


def reindex(request):
    for _ in range(POOL_SIZE):
        threading.Thread(target=reindex_part).start()
    return JsonResponse({})


urlpatterns = [
    path("orders/<int:order>", show_order),
    path("tax/<int:region>", show_tax),
    path("reindex", reindex),
]
app = get_wsgi_application()
gc.freeze()  # A full collection would be a fault of its own, and a larger one.
